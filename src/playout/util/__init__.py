"""Small helpers that know nothing of decision problems."""
