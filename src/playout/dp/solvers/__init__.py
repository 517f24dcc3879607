"""Solving a table of transitions, with a bound on the error. `optimise` is the way in.

The objectives
    `discounted`, `total`, `average` and `games` each prepare a table, iterate, and prove a bound.
    `episode_lengths` and `refinement` help with the proofs.
The methods
    `components` solves a total one strongly connected component at a time, or leaves the whole table to the rest.
    `value_iteration`, `policy_iteration`, `modified_policy_iteration` and `gauss_seidel` advance one of the
    `iterates`, and `converge` chooses among them. `extrapolation` speeds up a policy's sweeps.
    `backward_induction` needs no iteration. `trace` lists the iterations of a textbook method.
The tools
    `bellman` has the Bellman operators and `backups` their kernels. `linear` solves a policy's equations,
    `graph` finds components, `reshape` derives tables from tables, and `slices` shares a sweep among threads.

A "pair" is an allowed state-action pair, numbered as in `Transitions`, and a policy is a `choice` of one pair for
each state. Values are player 0's throughout: player 0 maximises them and player 1, if any, minimises them.
"""
