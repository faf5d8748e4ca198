"""Lines for people, marked so that they can be picked out of Flower's logs."""

from tallyfly.base.text import printable

MARK = "tallyfly: "
ERROR = "error: "
FINISHED = "finished"


def say(message: str) -> None:
    print(MARK + printable(message), flush=True)
