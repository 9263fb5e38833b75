"""Single-site updates: each site's conditional, and the plan of the kernels that sweep them."""
