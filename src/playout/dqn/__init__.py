"""Deep Q-learning. `update` has the target and the loss, `acting` the environment loop, and `method` the whole run."""
