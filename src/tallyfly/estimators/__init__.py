"""The scikit-learn estimators: thin wrappers around a plain `Model`."""
