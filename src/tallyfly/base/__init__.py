"""What every layer stands on: limits, threads, records, files and text."""
