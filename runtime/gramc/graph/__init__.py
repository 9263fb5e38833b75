"""A program bound to the data of one run: its factor graph, tables and scores, in float64."""
