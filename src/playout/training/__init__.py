"""What every method that learns from experience shares."""
