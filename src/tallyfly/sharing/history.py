"""Where a file stands among its party's versions.

A *state* names all that a party has sent by some version. A whole share leads from nothing to a state, and an update
from one state to the next.
"""

from dataclasses import dataclass
from typing import Annotated

from tallyfly.base.records import Within
from tallyfly.sums.counts import RowCount

STATE_DIGITS = 16
MOST_STEPS = 500  # remembered of each party, so that a model's header does not grow for ever
State = Annotated[str, Within(pattern="[0-9a-f]{16}")]
Version = Annotated[int, Within(least=0, most=2**63 - 1)]


@dataclass(frozen=True)
class Follows:
    """What an update comes after."""

    version: Version
    state: State
    rows: RowCount = 0  # sent by then, if they were sent in the clear
    new_people: bool = False  # as its party declares: no one in it is in the files that it follows


@dataclass(frozen=True)
class Step:
    """One of the files that a party's part is the sum of."""

    version: Version
    state: State
    digest: State  # the start of that of its counts
    is_taken_out: bool = False
