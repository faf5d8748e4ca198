"""A table read under a plan, a batch at a time."""

from tallyfly.tables.batches import Batches

__all__ = ["Batches"]
