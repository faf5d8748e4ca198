"""Rows to cells. An encoder is what a plan records; its circuit is the wiring drawn from that, ready to run."""
