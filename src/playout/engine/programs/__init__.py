"""Making a user's model or function ready to run: finding its code and data, compiling it, and checking the result."""
