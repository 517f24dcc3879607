"""Searching for the numbers that make a rule earn the most."""
