"""Runs the emitted site kernels: lays fields out for them, and fills their tables."""
