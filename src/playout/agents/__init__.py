"""Learners that the user writes, as `act` and `update` over tables.

- `agent` and `declarations`: the public classes.
- `calls`: the loop that calls an agent, and the journal from which it can call it again.
- `interpreted` and `compiled`: the two ways of making those calls.
- `learner`: one run, which moves between the two.
- `stored` and `answers`: checkpoints and results.
"""
