"""A model: a plan, the sums counted under it, and who contributed them."""

import copy
import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from tallyfly.base import container, files, records
from tallyfly.devices import open_device, terms
from tallyfly.devices.cpu import Cpu
from tallyfly.devices.device import Device, LabelsOf
from tallyfly.errors import require
from tallyfly.model import bounds, model_file
from tallyfly.model.calibration import Calibration
from tallyfly.model.journal import Journal
from tallyfly.model.released import Released, is_released
from tallyfly.model.updating import Change, change_since
from tallyfly.plans.new_classes import settings_for
from tallyfly.plans.parameters import checked
from tallyfly.plans.plan import Plan
from tallyfly.plans.readout import Readout
from tallyfly.plans.settings import Settings
from tallyfly.rows.arrays import array_rows
from tallyfly.rows.blocks import Rows, in_encoder_order
from tallyfly.rows.people import Admission, People, admit, warn_of_rows_left_out
from tallyfly.sharing.contribution import Contribution, stated_rows, total_noise
from tallyfly.sharing.release import Sender
from tallyfly.sharing.sealing.opening import AnyShare
from tallyfly.sharing.share import Share
from tallyfly.sharing.since import state_of
from tallyfly.sharing.spending import Cost, stated_costs
from tallyfly.sharing.split import Split
from tallyfly.sharing.summand import Summand
from tallyfly.sharing.trace import Trace
from tallyfly.sums.count_table import CountTable
from tallyfly.sums.moment_payload import JointTotal, exported
from tallyfly.sums.moments import Moments
from tallyfly.sums.tally import Tally
from tallyfly.sums.tally_payload import TallyTotal

Features = Rows | np.ndarray
_GUESSED = (
    "the decimal mark or the order of dates in this model's rows was worked out from the rows themselves, so one row "
    "could move more counts than the noise covers; convert such text to numbers and dates first, or read the table "
    "with read_table, giving `decimal=` or `date_order=`"
)


class Model:
    """What a classifier and a novelty filter have in common. A call that fails leaves it as it was."""

    def __init__(
        self,
        plan: Plan,
        settings: Settings,
        tally: CountTable | None = None,
        moments: Moments | None = None,
        contributions: tuple[Contribution, ...] = (),
    ) -> None:
        self.plan = plan
        self.settings = settings  # they may be replaced at any time
        self.tally = tally or Tally(plan.layout)
        self.moments = moments or (Moments(plan.additive.layout(plan.n_classes)) if plan.additive else None)
        self.contributions = contributions  # the parties merged in; empty for a party's own model
        self.split: Split | None = None  # of its own rows; None if it has none, or if that was not recorded
        self.has_guessed_rows = False  # see `Rows.is_guessed`
        self.repeated_ids = ""  # a column in which its rows' people were seen to have several rows each
        self.outside: np.ndarray | None = None  # of its own rows; see `bounds.outside_counts`
        self.n_forgotten = 0  # rows taken out of the parties' sum, who cannot be told apart in it
        self.calibration: Calibration | None = None  # of a classifier, for the counts as they stand
        self.is_merged_here = False  # so its shares' signatures were checked; no file can say so
        self._people: People | None = None
        self._released = Released()
        self._journal = Journal()
        self._only_private_shares = bool(contributions) and all(part.is_private for part in contributions)

    @property
    def device(self) -> Device:
        return open_device(self.settings["device"], self.settings["n_jobs"])

    @property
    def n_rows(self) -> int:
        """An estimate, if the counts are noisy."""
        return self.moments.n_rows if self.moments else int(self.tally.class_rows.sum())

    @property
    def class_rows(self) -> np.ndarray:
        """Estimates, if the counts are noisy."""
        return np.maximum(self.moments.class_rows, 0) if self.moments else self.tally.class_rows.copy()

    @property
    def is_private(self) -> bool:
        """Whether all that it holds came through private shares and score files."""
        is_privately_calibrated = self.calibration is None or self.calibration.is_private
        return self.plan.is_public and self._only_private_shares and is_privately_calibrated

    def costs(self, other_scores: Iterable[Contribution] = ()) -> dict[str, Cost]:
        """Of each party's share and the score files behind the calibration, with any others."""
        return stated_costs(self.contributions, [*(self.calibration.scores if self.calibration else ()), *other_scores])

    @property
    def saved_settings(self) -> dict[str, Any]:
        """Those that bear on its answers."""
        return self._settings_in_effect().for_file(self.plan.classes)

    def digest(self) -> str:
        """Of all that decides its answers. Saving and opening leave it the same."""
        learned = {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in self._extras().items()}
        learned = {name: digest for name, digest in learned.items() if not is_released(name)}
        return records.digest(
            [self.plan, self.saved_settings, self._digest_of_sums(), self.contributions, learned, self.calibration]
        )

    def splits(self) -> dict[str, Split | None]:
        """How each party split its table."""
        splits = {part.party: part.split for part in self.contributions}
        if self.split or not self.contributions:
            splits["the model's own fit"] = self.split
        return splits

    def require_usable_settings(self) -> None:
        """Refuses now what would otherwise be refused at the first prediction."""
        self._readouts(0)

    def fit(
        self, X: Features, labels: np.ndarray | None = None, persons: Any = None, rows_per_person: int | None = None
    ) -> Self:
        """Learns the first rows of an empty model, and does all else that needs them."""
        raise NotImplementedError

    def learn(
        self, X: Features, labels: np.ndarray | None = None, persons: Any = None, rows_per_person: int | None = None
    ) -> None:
        """Adds rows. With `persons`, one for each row, it counts only so many rows of each."""
        self._learn(self._admitted(X, persons, rows_per_person), labels)

    def forget(self, X: Features, labels: np.ndarray | None = None) -> None:
        """Takes out rows that were learned, as if they never had been."""
        rows = self._arranged(X)
        self.plan.layout.memory.require_can_forget()
        require(not self._people, "a model fitted with `groups=` cannot forget, since it left some rows out")
        self._count(rows, labels, -1)
        if len(rows):
            self._journal = self._journal.after_forgetting()
        if self.contributions:
            self.n_forgotten += len(rows)

    def novelty(self, X: Features) -> np.ndarray:
        """For each row, from 0 (familiar) to 1 (never seen): its cells' mean decay^count, in the nearest class."""
        require(self.plan.has_cells, "novelty is read from cells, and a purely additive model has none")
        return self._novelty(self._arranged(X))

    def _novelty(self, rows: Rows, see: Callable[[slice, np.ndarray], None] = lambda span, cells: None) -> np.ndarray:
        """`see` gets each span's cells too, from any thread."""
        circuit = self.plan.circuit
        out = np.empty(len(rows))

        def emit(span: slice, votes: np.ndarray, cells: np.ndarray) -> None:
            see(span, cells)
            asked = np.maximum(circuit.slots_asked(cells, votes.shape[1]), 1)
            out[span] = 1 - (votes * circuit.depth / asked).max(axis=1)

        self.device.respond(circuit, self.tally, rows, self._decay_readout(self.n_rows).rule(self.tally), emit)
        return out

    def share(self, sender: Sender) -> AnyShare:
        """This party's own sums, to send. The same private release of unchanged sums gives the same share."""
        require(
            not self.contributions,
            "a merged model cannot share, since its parties would count twice; pass on their shares, or their sum",
        )
        sender.require_can_send(self.plan)
        bounds.require_inside(self.plan, self.outside, sender.allow_outside)
        sums = self.sums()
        change = Change(sums, self._journal.marked(sums, self.plan.payload_kind))
        if sender.since:
            sender.since.require_same_split(self.split)
            change = change_since(sender.since, sender, self.plan, sums, change.journal, self._people)
            if sender.is_clear:
                sender = replace(sender, state=change.state(self.plan, sender.since, sums))
        share = self._released_share(sender, change.sums, sums)
        self._journal = change.journal.after_sending(state_of(share))
        return share

    def _released_share(self, sender: Sender, sums: Any, all_sums: Any) -> AnyShare:
        kind = self.plan.payload_kind
        if sender.is_clear:
            return sender.share_of(self.plan, sums, self.split, self.device.n_threads)
        require(not (sender.privacy and self.has_guessed_rows), _GUESSED)
        sender = sender.protecting(self.plan, self._people.rows_per_person if self._people else None)
        wanted = sender.release_of_rows(self.plan, sums, self.split, Trace.of(all_sums, kind.digest(all_sums)))

        def draw() -> AnyShare:
            if drawn := self._released.find(wanted, sender.is_experiment):
                return drawn
            sender.require_not_drowned(self.plan, kind.n_rows(sums))
            return sender.share_of(self.plan, sums, self.split, self.device.n_threads)

        share = sender.spend(wanted, draw)
        if isinstance(share, Share):  # only the ledger keeps a sealed one
            self._released = self._released.including(wanted, share)
        return share

    def sums(self) -> Any:
        """As a share carries them."""
        return exported(self.tally, self.moments)

    def total(self) -> Share:
        """The sum of the shares that were merged into it, to pass on."""
        plan = self.plan
        return Share.of_total(plan.payload_kind, self.sums(), plan.fingerprint, self.contributions, plan.added_classes)

    def require_only_shares(self) -> None:
        """That its sums are those of its parties, no more and no less."""
        require(self.contributions, "it is a party's own model, whose rows are no party's yet; give its `share`")
        is_exact = not any(part.privacy for part in self.contributions)
        has_other_rows = is_exact and self.n_rows != stated_rows(self.contributions)
        require(
            not (self.split or self.n_forgotten or has_other_rows),
            "it has learned or forgotten rows since it was merged, which no party accounts for; give the model as it "
            "was merged, and send such rows as a share of their own",
        )

    def with_plan(self, wider: Plan) -> Self:
        """A copy under a plan with more classes. What was refined or calibrated is left behind."""
        narrow = self.plan
        sums = self.sums()
        total = wider.payload_kind.new_total()
        assert isinstance(total, TallyTotal | JointTotal)
        total.add(Summand("", self.contributions, lambda: sums).widened(narrow, wider).decode())
        noise = total_noise(self.contributions, wider.payload_kind)
        settings = settings_for(self.settings, narrow.classes or (), wider.classes or ())
        model: Self = type(self)(wider, settings, total.tally(noise), total.moments(noise), self.contributions)
        model.settings = model._settings_in_effect()
        model.split = self.split
        model.has_guessed_rows = self.has_guessed_rows
        model.repeated_ids = self.repeated_ids
        model.outside = self.outside
        model.n_forgotten = self.n_forgotten
        model.is_merged_here = self.is_merged_here
        model._people = copy.deepcopy(self._people)
        model._journal = self._journal.widened(sums, narrow, wider)
        model._only_private_shares = self._only_private_shares
        return model

    def to_bytes(self) -> bytes:
        saved = model_file.Saved(
            plan=self.plan,
            settings=self.saved_settings,
            tally=self.tally,
            moments=self.moments,
            contributions=self.contributions,
            extras=self._extras() | self._journal.to_arrays(self.sums, self.plan.payload_kind),
            split=self.split,
            n_forgotten=self.n_forgotten,
            calibration=self.calibration,
        )
        return model_file.write(saved)

    def save(self, path: files.Path) -> None:
        files.write(path, self.to_bytes(), public=self.is_private)

    @classmethod
    def from_saved(cls, saved: model_file.Saved) -> Self:
        settings = Settings.from_file(saved.plan.family, saved.settings)
        model = cls(saved.plan, settings, saved.tally, saved.moments, saved.contributions)
        model.split = saved.split
        model.n_forgotten = saved.n_forgotten
        model.calibration = saved.calibration
        model._restore(saved.extras)
        model.settings = model._settings_in_effect()
        return model

    def _settings_in_effect(self) -> Settings:
        return self.settings

    def _arranged(self, X: Features) -> Rows:
        """With the features in the order in which the encoder reads them."""
        rows = X if isinstance(X, Rows) else array_rows(X)
        rows.require_width(self.plan.encoder.n_features, self.settings.family.estimator_name)
        return in_encoder_order(rows, self.plan.columns)

    def _admitted(self, X: Features, persons: Any, rows_per_person: int | None) -> Admission:
        """The rows that may be counted, if each person's are limited."""
        rows = self._arranged(X)
        is_empty = not self.contributions and not self.tally.class_rows.any()
        admission = admit(self._people, is_empty, persons, checked("rows_per_person", rows_per_person), rows)
        if rows_per_person is None and self._people is None:
            warn_of_rows_left_out(len(rows), len(admission.rows))
        return admission

    def _learn(self, admission: Admission, labels: np.ndarray | None) -> None:
        self._count(admission.rows, None if labels is None else admission.of(labels), 1)
        self._note_learned(admission)

    def _note_learned(self, admission: Admission) -> None:
        self.has_guessed_rows |= admission.rows.is_guessed
        self._people = admission.commit()
        self.split = Split()

    def _labels_of(self, labels: np.ndarray | None) -> LabelsOf:
        raise NotImplementedError

    def _count(self, rows: Rows, labels: np.ndarray | None, step: int) -> None:
        if len(rows):
            if step > 0:
                self._before_learning()
            labels_of = self._labels_of(labels)
            change_moments = self._change_in_moments(rows, labels_of, step)
            device = self.device if self.plan.has_cells else Cpu(self.device.n_threads)
            tally = device.count(self.plan.circuit, self.tally, rows, labels_of, step)
            self.moments = change_moments()
            self._note_outside(rows, step)
            self._set_tally(tally)

    def _note_outside(self, rows: Rows, step: int) -> None:
        self.outside = bounds.added(self.outside, bounds.outside_counts(self.plan, rows), step)

    def _before_learning(self) -> None:
        """Whatever adds rows must call this first, or the next update would lack them."""
        self._journal = self._journal.before_learning(self.sums, self.plan.payload_kind)

    def _change_in_moments(self, rows: Rows, labels_of: LabelsOf, step: int) -> Callable[[], Moments | None]:
        if self.plan.additive is None or self.moments is None:
            return lambda: None
        return terms.prepare(self.plan.additive.circuit, self.moments, rows, labels_of, step, self.device.n_threads)

    def _set_tally(self, tally: CountTable) -> None:
        """After exact rows have gone in or out."""
        self.tally = tally
        self._only_private_shares = False

    def _readouts(self, n_rows: int, settings: Settings | None = None) -> tuple[Readout, ...]:
        usable = tuple(readout for readout in self.plan.readouts if n_rows <= (readout.most_rows or n_rows))
        readouts = (settings or self.settings).readouts(usable)
        if readouts[0].kind == "bleach" and isinstance(readouts[0].bleach, int):
            self.plan.layout.memory.require_can_reach(readouts[0].bleach)
        return readouts

    def _decay_readout(self, n_rows: int = 0) -> Readout:
        return next(readout for readout in self._readouts(n_rows) if readout.kind == "decay")

    def _digest_of_sums(self) -> str:
        return self.plan.payload_kind.digest(self.sums())

    def _extras(self) -> container.Arrays:
        """State beside the tally, for the model's file."""
        extras = self._released.to_arrays(self._digest_of_sums)
        if self._people:
            extras["rows_per_person"] = np.array([self._people.rows_per_person], np.int64)
        if self.outside is not None and not self.contributions and bounds.largely_outside(self.outside):
            extras["outside"] = self.outside
        if self.has_guessed_rows:
            extras["has_guessed_rows"] = np.array([True])
        if self.repeated_ids and not self.contributions:
            extras["repeated_ids"] = np.frombuffer(self.repeated_ids.encode(errors="replace"), np.uint8)
        if self.contributions and not self._only_private_shares:
            extras["has_clear_rows"] = np.array([True])
        return extras

    def _restore(self, extras: container.Arrays) -> None:
        self._released = Released.from_arrays(extras, self._digest_of_sums)
        if not self.contributions:
            self._journal = Journal.from_arrays(extras)
        self._only_private_shares &= "has_clear_rows" not in extras
        self.has_guessed_rows = "has_guessed_rows" in extras
        if "repeated_ids" in extras:
            name = container.array(extras, "repeated_ids", np.uint8, None)
            self.repeated_ids = name.tobytes().decode(errors="replace")
        if fences := self.plan.fences:  # with no record, the rows were inside, and a few more must not outvote them
            self.outside = np.outer([self.n_rows, 0], np.ones(len(fences.names), np.int64))
            if "outside" in extras:
                self.outside = container.array(extras, "outside", np.int64, 2, len(fences.names))
        if "rows_per_person" in extras:
            most = container.array(extras, "rows_per_person", np.int64, 1)[0]
            self._people = People(checked("rows_per_person", most), remembered=False)
