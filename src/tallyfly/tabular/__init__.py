"""What a plan is made from, where there are tables: samples, surveys and schemas; and their held-out rows."""
