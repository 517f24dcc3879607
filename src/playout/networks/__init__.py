"""Neural networks, and what they see of a state."""
