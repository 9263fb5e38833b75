"""Drives Markov chains of any kind: their starts, their sweeps, and when to stop."""
