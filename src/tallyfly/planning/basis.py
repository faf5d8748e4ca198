"""What a plan is made from: a sample, bounds, a schema or surveys."""

import warnings
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from tallyfly.base.threads import thread_count
from tallyfly.errors import InvalidValueError, TallyflyWarning, require
from tallyfly.planning.schema import read_schema
from tallyfly.planning.summary import BoundsSummary, SampleSummary, Summary
from tallyfly.plans.fences import Bounds
from tallyfly.plans.plan import Source
from tallyfly.plans.settings import Settings
from tallyfly.rows.blocks import Rows
from tallyfly.rows.column import Column
from tallyfly.rows.labels import Label, NamedLabels

if TYPE_CHECKING:  # it imports Arrow
    from tallyfly.tables.excerpt import Excerpt

LEAST_ROWS_TO_PLAN = 10
_FEW_ROWS_TO_PLAN = 50
_MOST_BOUNDS = 128
_MAKE_A_PLAN = "give more rows, or make the plan from bounds or a schema"


@dataclass(frozen=True)
class Basis:
    source: Source
    summary: Summary
    labels: np.ndarray | None = None  # of a sample's rows
    classes: tuple[Label, ...] | None = None  # as a schema, surveys or a whole table list them

    @classmethod
    def of_sample(cls, settings: Settings, rows: Rows, labels: np.ndarray | None, public: bool = False) -> "Basis":
        summary = SampleSummary(rows, *_seed_and_threads(settings))
        if isinstance(labels, NamedLabels) and labels.name:
            summary.label_column = Column(labels.name, "label")
        return cls("public sample" if public else "sample", summary, labels)

    @classmethod
    def of_excerpt(cls, settings: Settings, excerpt: "Excerpt", public: bool = False) -> "Basis":
        from tallyfly.planning.excerpted import summary_of  # it imports Arrow

        summary = summary_of(excerpt, *_seed_and_threads(settings))
        summary.label_column = excerpt.label
        return cls("public sample" if public else "sample", summary, excerpt.labels, excerpt.classes or None)

    @classmethod
    def of_bounds(cls, settings: Settings, bounds: Any) -> "Basis":
        shape = settings.chosen.get("image_shape") or settings.chosen.get("signal_shape")
        return cls("bounds", BoundsSummary(bounds, prod(shape) if shape else None))

    @classmethod
    def of_schema(cls, schema: Any) -> "Basis":
        summary, classes = read_schema(schema)
        return cls("schema", summary, classes=classes)

    @classmethod
    def of_surveys(cls, settings: Settings, surveys: Any, choices: Any) -> "Basis":
        from tallyfly.planning import surveyed  # it imports Arrow

        whole = surveyed.pooled_survey(surveys)
        summary = surveyed.survey_summary(whole, choices, settings.reads_by_position)
        basis = cls("surveys", summary, classes=whole.classes if settings.family.classifies else None)
        basis.require_enough_rows(settings, "survey")
        return basis

    def bounds_of_arrays(self, settings: Settings) -> tuple[Bounds, ...]:
        """For a plan that names no columns. Images, signals and wide rows have no columns to check one by one."""
        summary = self.summary
        has_shape = settings.chosen.get("image_shape") or settings.chosen.get("signal_shape")
        if has_shape or summary.n_features > _MOST_BOUNDS or summary.columns:
            return ()
        ranges = np.transpose(summary.ranges).tolist()
        if self.source == "bounds":
            return tuple((low, high) for low, high in ranges)
        return tuple(Column("", "number").spanning(low, high).bounds for low, high in ranges)

    def require_variety(self) -> None:
        summary = self.summary
        if isinstance(summary, SampleSummary) and not summary.has_variety:
            raise InvalidValueError("the rows are all alike: every column is constant, so there is nothing to learn")

    def require_enough_rows(self, settings: Settings, what: str) -> None:
        """For a plan that other rows will be counted under."""
        if not settings.needs_sample:
            return
        n_rows = self.summary.n_rows or 0
        too_few = f"a {what} of {n_rows} row(s) is too small to make a plan from; {_MAKE_A_PLAN}"
        require(n_rows >= LEAST_ROWS_TO_PLAN, too_few)
        lows, highs = self.summary.ranges
        require((lows < highs).any(), f"the {what}'s rows are all alike, so no plan fits; {_MAKE_A_PLAN}")
        if n_rows < _FEW_ROWS_TO_PLAN:
            message = f"the plan is fixed by a {what} of only {n_rows} rows; for a better one, {_MAKE_A_PLAN}"
            warnings.warn(message, TallyflyWarning, stacklevel=2)


def _seed_and_threads(settings: Settings) -> tuple[int, int]:
    seed = settings["random_state"]
    return seed if isinstance(seed, int) else 0, thread_count(settings["n_jobs"])
