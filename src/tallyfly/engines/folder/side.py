"""What the coordinator, a party and a keyholder have in common: do what can be done, then wait for a change."""

import time
from abc import ABC, abstractmethod
from typing import NamedTuple

from tallyfly.engines import EngineError
from tallyfly.engines.folder.place import Place

_FIRST_PAUSE = 0.02  # seconds
_LONGEST_PAUSE = 2.0
_FIRST_REMINDER = 5.0


class Waiting(NamedTuple):
    stage: str  # the time for a wait starts again when this changes
    words: str  # for whom, and for what


class Side(ABC):
    def __init__(self, place: Place) -> None:
        self.place = place

    @abstractmethod
    def step(self) -> Waiting | None:
        """Does all that can be done now. None once the run has finished."""

    def go_on_without(self) -> bool:
        """When the time is up. Whether it can."""
        return False

    def run(self, once: bool, timeout: float | None) -> None:
        stage = None
        while True:
            seen = self.place.listing()
            waiting = self.step()
            if waiting is None:
                return
            if waiting.stage != stage:
                stage = waiting.stage
                since = time.monotonic()
                reminder = _FIRST_REMINDER
            waited = time.monotonic() - since
            if timeout is not None and waited >= timeout:
                if self.go_on_without():
                    continue
                if not once:
                    raise EngineError(
                        f"gave up after {timeout:g} s of waiting for {waiting.words}; run it again to go on"
                    )
            if once or waited >= reminder:
                self.place.say(f"Waiting for {waiting.words}.")
                reminder *= 3
            if once:
                return
            self._pause(seen, since + min(reminder, timeout or reminder))

    def _pause(self, seen: object, until: float) -> None:
        pause = _FIRST_PAUSE
        while (left := until - time.monotonic()) > 0 and self.place.listing() == seen:
            time.sleep(min(pause, left))
            pause = min(pause * 1.2, _LONGEST_PAUSE)
