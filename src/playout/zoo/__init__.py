"""Ready problems, written as users would write them."""
