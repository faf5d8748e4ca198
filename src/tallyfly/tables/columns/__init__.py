"""From a table's cells to features: what kind each column is, and how its text is read."""
