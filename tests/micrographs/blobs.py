"""Drawn nuclei that touch, in two or three dimensions, and their labels."""

import numpy as np
from scipy import ndimage


def crowd(shape, voxel, radius, seed, photons=60, tries=400):
    """Ellipsoids of unequal brightness, blurred and counted. Lengths are in the voxel's unit."""
    random, sides = np.random.default_rng(seed), np.multiply(shape, voxel)
    places = np.moveaxis(np.indices(shape), 0, -1) * voxel
    centres, nearest, labels = [], np.ones(shape), np.zeros(shape, int)
    for centre in random.uniform(0.5 * radius, sides - 0.5 * radius, (tries, len(shape))):
        if all(np.linalg.norm(centre - each) > 1.9 * radius for each in centres):
            centres.append(centre)
            half_axes = radius * random.uniform(0.8, 1.15, len(shape))
            distance = np.linalg.norm((places - centre) / half_axes, axis=-1)
            labels[distance < nearest] = len(centres)
            nearest = np.minimum(nearest, distance)
    levels = np.append(0, random.uniform(0.6, 1.3, len(centres)))
    light = ndimage.gaussian_filter(levels[labels] * (1 - 0.3 * nearest**4), 0.8)
    return random.poisson(photons * (light + 0.1)).astype(float), labels
