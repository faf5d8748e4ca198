"""What leaves a party: shares, their merging, and the ledger."""
