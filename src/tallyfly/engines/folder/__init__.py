"""Refinement through a folder that every side can reach. Only data passes, and no side runs another's code."""
