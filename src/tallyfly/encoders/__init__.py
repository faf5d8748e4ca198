"""Rows to cells."""
