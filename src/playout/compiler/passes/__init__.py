"""Rewriting the source and the Numba IR of a user's function, so that it compiles as written."""
