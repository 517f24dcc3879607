"""Neural networks for the learning methods: their inputs, their training step, and the policy that they make."""
