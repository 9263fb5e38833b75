"""Small labelling problems for the tests of messages."""

import numpy as np
from scipy.ndimage import gaussian_filter

import gramc

POTTS = "energy border = w * ((C[i, j] != C[i, j+1]) + (C[i, j] != C[i+1, j]))"


def labelling(couplings=POTTS, labels=2):
    """A model whose input `own` holds the cost of each label at each pixel."""
    return gramc.compile(f"""
        param w = 1
        input own[i, j, label]
        field C[i, j] in {{0..{labels - 1}}}
        energy own[i, j, C[i, j]]
        {couplings}
    """)


def noisy_costs(shape, labels=2, seed=0, noise=1.0):
    """They favour blobs of each label."""
    random = np.random.default_rng(seed)
    truth = np.argmax([gaussian_filter(random.normal(size=shape), 4) for _ in range(labels)], 0)
    return noise * random.normal(size=(*shape, labels)) - 1.5 * np.eye(labels)[truth]
