"""All reading of tables, and surveys."""
