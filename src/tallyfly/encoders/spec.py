"""What the two encoders' settings have in common."""

from typing import Annotated

import msgspec
from msgspec import Meta

from tallyfly.errors import InvalidValueError

Seed = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]


class Spec(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind"):
    """Everything that decides a row's cells. A field that settles an estimator's parameter has its name.

    Specs also come from other parties' files, so each checks all that its kernels rely on.
    """

    n_features: Positive
    random_state: Seed


def require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidValueError(message)


def require_at_most(value: int, limit: int, name: str) -> None:
    require(value <= limit, f"{name} is {value:,}, which is too large: the limit is {limit:,}")
