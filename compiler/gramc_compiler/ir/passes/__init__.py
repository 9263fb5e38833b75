"""Rewrites of the intermediate form. Each takes trees or terms, and returns new ones."""
