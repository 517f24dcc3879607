"""Python's values, operators and built-ins in compiled code, with the meaning that they have in Python."""
