"""Exact methods: tabulating a problem and solving its table."""
