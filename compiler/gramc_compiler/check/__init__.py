"""From statements to declarations: each name resolved, and each constant worked out."""
