"""Solving a total, discounted or not, one strongly connected component at a time (Dai & Goldsmith, 2007).

`solve` takes the components in turn, successors first. One state on its own needs a single backup. A larger component
is copied out as a `subproblem`, whose `loops` are dealt with by graph search. Sweeps then find `bounds` on its values,
which prove themselves, and `elimination` jumps ahead where the sweeps are slow.
"""
