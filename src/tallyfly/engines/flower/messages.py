"""What travels: named byte strings. A node's refusal is one of a fixed set, so no other text leaves it."""

from enum import Enum

from tallyfly.errors import InvalidValueError

Content = dict[str, bytes]


class Refusal(Enum):
    CONFIG = "its configuration cannot be read"
    NO_CONSENT = "its operator gave neither a privacy budget nor consent to go without"
    NO_SURVEYS = "it does not answer surveys"
    NO_REFINEMENT = "its operator has not consented to refinement"
    BAD_REQUEST = "it could not understand the request"
    PLAN = "its operator has not allowed this plan"
    COLUMNS = "the plan uses a column that its operator has not allowed"
    CLASSES = "the plan uses a class, or a spelling of one, that its operator has not allowed"
    NO_LABEL = "its operator has named no label column"
    TOO_LARGE = "the plan is larger than it accepts"
    NOT_PRIVATE = "it sends only private shares, which this plan cannot make"
    DROWNED = "its noise would drown the counts; size the plan with epsilon and expected_rows"
    BUDGET = "its privacy budget does not allow this release"
    OTHER_PLAN = "its finished share was counted under another plan"
    CHANGED = "its table has changed since its share was counted"
    UNTRUSTED = "the plan's keyholders, parties or privacy are not those that its operator agreed to"
    NO_KEY = "it holds no key"
    ONLY_A_KEY = "it only holds a key, so it belongs among the coordinator's keyholders"
    WILL_NOT_OPEN = "it will not open this sum"
    FAILED = "it could not use its files; its operator's log says why"


class Refused(Exception):
    def __init__(self, refusal: Refusal, detail: str = "") -> None:
        """The detail is for the operator alone."""
        super().__init__(f"{refusal.value} ({detail})" if detail else refusal.value)
        self.refusal = refusal


def refusal_in(reply: Content) -> str:
    known = Refusal.__members__.get(reply["refused"].decode(errors="replace"))
    return f"it refused: {known.value}" if known else "it refused"


def field(fields: Content, name: str) -> bytes:
    if name not in fields:
        raise InvalidValueError(f"the message has no {name}")
    return fields[name]
