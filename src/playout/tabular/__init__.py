"""Monte Carlo and temporal-difference learning."""
