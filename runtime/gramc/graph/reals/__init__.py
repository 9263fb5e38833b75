"""The factor graph as a function of its unknown real fields, with gradient and curvature."""
