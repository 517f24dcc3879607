"""Fitted policy iteration, for models with too many states to list."""
