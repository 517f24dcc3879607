"""playout timed beside its fastest peers. Run `python -m benchmarks [name ...]` from the repository."""
