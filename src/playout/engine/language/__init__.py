"""The compiler for the Python that users write. docs/models.md says what it accepts."""
