"""What is known, when a plan is made, about the counting that will follow."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hints:
    expected_rows: int  # of all parties together
    expected_parties: int = 1
