"""gramc."""
