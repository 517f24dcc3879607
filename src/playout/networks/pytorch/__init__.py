"""Networks that PyTorch runs. Only this package imports it, and only when such a network is asked for."""
