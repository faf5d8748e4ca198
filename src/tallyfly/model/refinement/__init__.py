"""Refinement: rounds that lower the one-file model's log loss. A round is a request, and the sum of its answers."""
