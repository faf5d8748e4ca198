"""A plain model, which counts, shares, scores, refines and saves without scikit-learn."""
