"""Minimisers of an energy: L-BFGS, ML-EM, SVRG, annealing and mean field."""
