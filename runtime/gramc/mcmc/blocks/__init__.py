"""Blocked Gibbs sampling: exact resampling of lines, strips and tiles, given all else."""

from gramc.mcmc.blocks.chains import block_chains
from gramc.mcmc.blocks.choice import describe

__all__ = ["block_chains", "describe"]
