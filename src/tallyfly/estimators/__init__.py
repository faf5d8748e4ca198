"""The scikit-learn estimators: thin layers over plan, tally and readout."""
