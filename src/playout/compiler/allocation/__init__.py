"""Keeping the lists and arrays that the user's code makes on the stack."""
