"""Where a task for each part is run, and how a model gets there.

A task may run twice, so none draws noise or changes its arguments. Every sum is of whole numbers, so its order is free.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Protocol, TypeVar

from tallyfly.base import container
from tallyfly.base.progress import Progress
from tallyfly.model.making import opened_model
from tallyfly.model.model import Model
from tallyfly.plans.settings import Settings

Result = TypeVar("Result")


class Runner(Protocol):
    n_jobs: int | None  # threads for a task, unless the settings say

    def total(
        self, task: Callable[..., Result], parts: Sequence[Any], add: Callable[[list[Result]], Result], *shared: Any
    ) -> Result:
        """The sum of `task(part, *shared)` over the parts."""


class Here:
    """One part after another, in this process."""

    n_jobs: int | None = None

    def __init__(self, advance: Progress = lambda _: None) -> None:
        self.advance = advance

    def total(
        self, task: Callable[..., Result], parts: Sequence[Any], add: Callable[[list[Result]], Result], *shared: Any
    ) -> Result:
        total = task(parts[0], *shared)
        for n_done, part in enumerate(parts[1:], 1):
            self.advance(n_done / len(parts))
            total = add([total, task(part, *shared)])
        return total


def settings_for_tasks(settings: Settings, n_jobs: int | None) -> Settings:
    return settings.changed({"n_jobs": settings["n_jobs"] or n_jobs})


@dataclass(frozen=True)
class SentModel:
    """A model travels as its file, which is small, with the settings that no file carries."""

    file: bytes = field(repr=False)
    n_jobs: int | None
    device: str

    @classmethod
    def of(cls, model: Model, n_jobs: int | None) -> "SentModel":
        settings = settings_for_tasks(model.settings, n_jobs)
        return cls(model.to_bytes(), settings["n_jobs"], settings["device"])

    def opened(self) -> Any:
        """A worker opens each once."""
        return _opened(self)


@lru_cache(1)
def _opened(sent: SentModel) -> Model:
    model = opened_model(container.unwrap(sent.file))
    model.settings = model.settings.changed({"n_jobs": sent.n_jobs, "device": sent.device})
    return model
