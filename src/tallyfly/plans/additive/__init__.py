"""The additive part: weights for the terms, solved from the moments alone."""
