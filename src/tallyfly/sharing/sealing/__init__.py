"""Sealed sums: masked by each party, and opened only in a sum, by all keyholders. docs/privacy.md has the argument."""
