"""Enumerating a model: finding its reachable states, and listing every outcome of each action as a table.

`table.enumerate_table` is the way in. `search` goes breadth first through the states, and `expand` has the kernels
that list one state's outcomes. `limits` refuses a model that is too large, with the help of `state_count`.
`tails` estimates the error from cutting off draws that have infinitely many outcomes.
"""
