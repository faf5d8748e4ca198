"""Blocks of features, labels and people, with no Arrow."""
