"""Constraint satisfaction: a factor graph in, fields that obey its hard rules out."""
