"""Policies in every form, and their storage."""
