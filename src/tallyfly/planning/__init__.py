"""Settles "auto" parameters into a plan."""
