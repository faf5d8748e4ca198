"""What adds up: the tally, its packing, its noise and its plausibility."""
