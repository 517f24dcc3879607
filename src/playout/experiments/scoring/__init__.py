"""Playing a policy for many episodes, and what its returns say of its value."""
