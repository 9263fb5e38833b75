"""Estimates the params marked `fit`, by maximum likelihood with the model normalised."""

from gramc.learn.fitting import Fit, estimate

__all__ = ["Fit", "estimate"]
