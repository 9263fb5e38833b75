"""Symbolic derivation. This is where trees become sympy expressions, and come back."""
