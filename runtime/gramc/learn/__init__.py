"""Estimates the params marked `fit`, by maximum likelihood with the model normalised."""
