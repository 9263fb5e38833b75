"""The operators that give features, and how many maps each gives."""

FEATURES = ("features", "blob_features")
SCALES, BLOB_SCALES = (1, 2, 4), (0.06, 0.12, 0.25, 0.5, 1)  # where a call gives none
SHAPE_MAPS = 29  # that `blob_features` gives after the four of each scale
