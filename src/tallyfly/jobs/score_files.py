"""A party's score file: count its held-out rows under a model, and release the counts as it would a share's."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tallyfly.errors import TallyflyWarning, require
from tallyfly.jobs.scoring import Labelled
from tallyfly.judging.binned import count_into
from tallyfly.judging.groups import Grouping
from tallyfly.model.classifier import Classifier
from tallyfly.rows.people import People, admit
from tallyfly.sharing.release import Sender
from tallyfly.sharing.sealing.opening import AnyShare
from tallyfly.sharing.split import Split
from tallyfly.sums.score_bins import ScoreBins
from tallyfly.sums.score_payload import ScoreCounts, ScoreKind, ScoreLayout
from tallyfly.tables.repeats import Repeats

_GUESSED = (
    "the decimal mark or the order of dates was worked out from these rows, so one row could move more counts than the "
    "noise covers; convert such text to numbers and dates first, or give `decimal=` or `date_order=`"
)
_MODEL_NOT_PRIVATE = (
    "epsilon covers only the rows that are scored: this model is not private, and the file's digest of it and its bins "
    "tell of the rows that it learned; send it only to those who may have the model"
)


class Scored(NamedTuple):
    """Exact counts, not yet released."""

    kind: ScoreKind
    counts: ScoreCounts

    @property
    def n_rows(self) -> int:
        return self.kind.n_rows(self.counts)


@dataclass(frozen=True)
class ScoreJob:
    model: Classifier
    sender: Sender
    grouping: Grouping | None = None
    rows_per_person: int | None = None

    def __post_init__(self) -> None:
        """What can be refused before any row is read."""
        require(self.model.plan.n_classes > 1, "this model has one class, so there is nothing to judge")
        self.sender.require_agrees_with(self.model.plan)
        self.sender.protecting(self.model.plan, self.rows_per_person)
        require(
            self.sender.is_clear or not self.grouping or self.grouping.fixed,
            "a private or sealed score file must not show which values its rows have; name the groups with "
            "`by_values=`, divide a number with `by_cuts=`, or use one of the plan's categories",
        )

    def count(self, parts: Iterable[Labelled]) -> Scored:
        model = self.model
        grouping = self.grouping
        if self.sender.privacy:
            bins = ScoreBins.coarse(model.class_rows, model.cut)
        else:
            bins = ScoreBins.fine(model.plan.n_classes, model.cut)
        layout = ScoreLayout(model=model.digest(), n_classes=model.plan.n_classes, bins=bins)
        names = (grouping.fixed or ()) if grouping else ("",)
        by_group = {name: np.zeros(layout.group_size, np.int64) for name in names}
        repeats = Repeats("")
        for part in self._admitted(parts):
            repeats = part.added_to(repeats)
            scores = model.scores(part.rows)
            predicted = model.predicted_numbers(scores)
            for name, inside in part.each_group(grouping, by_group):
                counts = by_group.setdefault(name, np.zeros(layout.group_size, np.int64))
                count_into(counts, layout, part.truth[inside], scores[inside], predicted[inside])
        require(by_group, "there are no rows to score")
        if self.sender.is_clear:  # any other file's header must not depend on its rows
            layout = replace(layout, crowding=repeats.crowding)
        if grouping:
            names = tuple(grouping.in_order(list(by_group)))
            layout = replace(layout, by=grouping.name, groups=names, are_fixed=grouping.fixed is not None)
        return Scored(ScoreKind(layout), ScoreCounts(np.stack([by_group[name] for name in names])))

    def _admitted(self, parts: Iterable[Labelled]) -> Iterator[Labelled]:
        people: People | None = None
        for part in parts:
            require(not (self.sender.privacy and part.rows.is_guessed), _GUESSED)
            if self.rows_per_person is None:
                yield part
                continue
            admission = admit(people, True, part.persons, self.rows_per_person, part.rows)
            people = admission.commit()
            if len(admission.rows):
                groups = None if part.groups is None else admission.of(part.groups)
                yield Labelled(admission.rows, admission.of(part.truth), groups)

    def release(self, scored: Scored, split: Split) -> AnyShare:
        """The same release of the same counts gives the stored file."""
        plan = self.model.plan
        kind = scored.kind
        sender = self.sender.protecting(plan, self.rows_per_person).with_least_noise(kind)
        if sender.privacy and not self.model.is_private:
            warnings.warn(_MODEL_NOT_PRIVATE, TallyflyWarning, stacklevel=2)
        if sender.privacy and not plan.protection.is_sealed:
            _warn_if_drowned(scored, (kind.noise(sender.privacy).variance * scored.counts.values.size) ** 0.5)

        def draw() -> AnyShare:
            return sender.packed(plan, kind, scored.counts, split, self.model.device.n_threads)

        if sender.is_clear:
            return draw()
        return sender.spend(sender.release_of(plan, kind.digest(scored.counts), split, scored=kind.request), draw)


def _warn_if_drowned(scored: Scored, deviation: float) -> None:
    if deviation > scored.n_rows * scored.kind.sensitivity.l1:
        message = f"the noise outweighs these {scored.n_rows:,} rows, so they will tell little, even added to others"
        warnings.warn(message, TallyflyWarning, stacklevel=2)
