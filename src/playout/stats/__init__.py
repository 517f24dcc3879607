"""Estimates, their confidence intervals, and importance weights."""
