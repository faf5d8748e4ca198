"""What parties agree on, and the readouts that it suggests."""
