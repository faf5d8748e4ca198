"""The parameters that someone chose for a family, checked. Estimators, `--set` and files all come to this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tallyfly.base import records
from tallyfly.errors import InvalidValueError, require
from tallyfly.plans.families import FAMILIES, TERM_PARAMETERS, Family
from tallyfly.plans.parameters import checked
from tallyfly.plans.readout import Readout, chosen_readouts
from tallyfly.rows.labels import Label

READOUT_PARAMETERS = ("readout", "decay", "bleach")


@dataclass(frozen=True)
class Settings:
    family_name: str
    chosen: Mapping[str, Any] = field(default_factory=dict)  # only those that differ from their defaults

    @classmethod
    def from_file(cls, family_name: str, saved: Mapping[str, Any]) -> "Settings":
        for name in saved:
            require(name in FAMILIES[family_name].saved_parameters, f"it sets {name!r}, which is not for a file to set")
        return cls(family_name).changed(saved)

    @property
    def family(self) -> Family:
        return FAMILIES[self.family_name]

    def __getitem__(self, name: str) -> Any:
        return self.chosen[name] if name in self.chosen else self.family.defaults[name]

    def all(self) -> dict[str, Any]:
        return {**self.family.defaults, **self.chosen}

    def changed(self, given: Mapping[str, Any]) -> "Settings":
        defaults = self.family.defaults
        chosen = dict(self.chosen)
        for name, value in given.items():
            if name not in defaults:
                raise InvalidValueError(
                    f"a {self.family.title} has no parameter {name!r}; it has {', '.join(defaults)}"
                )
            chosen.pop(name, None)
            if value is not defaults[name] and (plain := checked(name, value)) != defaults[name]:
                chosen[name] = plain
        return Settings(self.family_name, chosen)

    def only(self, names: Sequence[str]) -> "Settings":
        """With every other parameter at its default."""
        return Settings(self.family_name, {name: self.chosen[name] for name in names if name in self.chosen})

    def for_file(self, classes: Sequence[Label] | None) -> dict[str, Any]:
        """As JSON would give them back."""
        saved = dict(self.only(self.family.saved_parameters).chosen)
        if classes and isinstance(saved.get("class_prior"), dict):  # JSON's keys are only ever strings
            saved["class_prior"] = _listed_prior(saved["class_prior"], classes)
        return records.parse(records.encode(saved))

    @property
    def reads_by_position(self) -> bool:
        """Whether they refer to features by their order."""
        return any(name in self.chosen for name in (*TERM_PARAMETERS, "mapping"))

    @property
    def refine_rounds(self) -> int:
        return self.chosen.get("refine_rounds", 0)

    @property
    def wants_blend(self) -> bool:
        """Whether to use a plan's additive part. To choose a readout is to ask for the cells' own answer."""
        return self.chosen.get("additive", not any(name in self.chosen for name in READOUT_PARAMETERS))

    @property
    def needs_sample(self) -> bool:
        """Whether the encoder takes anything but its width from the rows that it is planned on."""
        takes_bits = "thermometer" in self.chosen and self.chosen["thermometer"] is None
        return not takes_bits

    def require_countable_in_parts(self) -> None:
        require(
            "recovery" not in self.chosen,
            "a filter with recovery cannot be counted in parts: its weights depend on the rows' order; "
            "use `recovery=0`",
        )

    def readouts(self, suggested: tuple[Readout, ...]) -> tuple[Readout, ...]:
        return chosen_readouts(suggested, *(self.chosen.get(name, "auto") for name in READOUT_PARAMETERS))

    def prior(self, classes: Sequence[Label], class_rows: np.ndarray) -> np.ndarray | None:
        """A weight for each class; None leaves it to the readout."""
        prior = self["class_prior"]
        if prior is None:
            return None
        if isinstance(prior, str):
            return class_rows if prior == "empirical" else np.ones(len(classes))
        return np.array(_listed_prior(prior, classes))


def _listed_prior(prior: Sequence[float] | dict[Any, float], classes: Sequence[Label]) -> Sequence[float]:
    if isinstance(prior, dict):
        require(set(prior) == set(classes), "class_prior must name each class, and nothing else")
        prior = [prior[label] for label in classes]
    require(len(prior) == len(classes), f"class_prior has {len(prior)} weights for {len(classes)} classes")
    require(any(prior), "class_prior must give some class a weight above 0")
    return prior
