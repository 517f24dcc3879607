"""Enumerating a model: finding its reachable states and listing every outcome of each action as a table."""
