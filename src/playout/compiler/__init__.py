"""Making a user's model or function ready to run: finding its code, compiling it and checking the result."""
