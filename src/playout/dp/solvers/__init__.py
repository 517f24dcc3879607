"""Solving a table of transitions. `optimise` picks the method for an objective."""
