"""The energy as a function of its unknown real fields: its slopes and curvature, by sympy."""
