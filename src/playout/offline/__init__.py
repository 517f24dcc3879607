"""Off-policy evaluation: judging a policy from logged decisions. `evaluate.judge` puts the parts together."""
