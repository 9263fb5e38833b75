"""Solvers of sparse symmetric systems: factorisations, multigrid and conjugate gradients."""
