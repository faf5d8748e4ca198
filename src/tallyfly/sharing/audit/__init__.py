"""The audit at a merge: each party beside the others, from the sums alone."""
