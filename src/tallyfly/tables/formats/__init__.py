"""Tables in files and in data frames, read a piece at a time as Arrow arrays."""
