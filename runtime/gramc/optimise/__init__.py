"""Minimisers of an energy: L-BFGS, ML-EM, SAGA, annealing and mean field."""
