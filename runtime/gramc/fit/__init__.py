"""Estimates the params marked `fit` by maximum marginal likelihood, with the EM algorithm."""

from gramc.fit.em import estimate

__all__ = ["estimate"]
