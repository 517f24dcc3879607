"""Exact dynamic programming, in three parts.

`enumeration` turns a model into a table of transitions, and `solvers` finds a table's optimum with a bound on the
error. The files of this folder join the two and report in the user's terms: `solve`, `tabulate` and `evaluation` are
the entry points, and `solution` and `score` hold their results.
"""
