"""The parts of `po.compare`: its entries, their trials, the cache of finished trials, and the result."""
