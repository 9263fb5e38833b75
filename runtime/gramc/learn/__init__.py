"""Estimates the params marked `fit` by maximum marginal likelihood, with the EM algorithm."""

from gramc.learn.em import estimate

__all__ = ["estimate"]
