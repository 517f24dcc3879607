"""Off-policy evaluation: judging a policy from logged decisions."""
