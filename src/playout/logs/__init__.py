"""Judging a policy from logged decisions."""
