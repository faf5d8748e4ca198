"""What every estimator that keeps a tally does: count, share and save."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from tallyfly.base import container, files
from tallyfly.base.threads import thread_count
from tallyfly.devices import Cpu
from tallyfly.encoders.fly import FlyEncoder
from tallyfly.encoders.tuples import TupleEncoder
from tallyfly.errors import InvalidValueError, require
from tallyfly.estimators.planned import READOUT_PARAMETERS, PlannedEstimator
from tallyfly.kernels.cells import IGNORED
from tallyfly.model import model_file
from tallyfly.planning.design import Design
from tallyfly.planning.hints import Hints
from tallyfly.planning.search import settle
from tallyfly.planning.summary import Summary
from tallyfly.plans import parameters
from tallyfly.plans.plan import Plan
from tallyfly.plans.readout import Readout, chosen_readouts
from tallyfly.rows.arrays import is_frame
from tallyfly.rows.blocks import Rows
from tallyfly.rows.column import Columns
from tallyfly.rows.labels import class_numbers
from tallyfly.rows.people import Admission, People, admit
from tallyfly.sharing import release
from tallyfly.sharing.contribution import Contribution, require_party_name
from tallyfly.sharing.ledger import Ledger, Release
from tallyfly.sharing.share import Share
from tallyfly.sums.privacy import Privacy
from tallyfly.sums.tally import Tally

_RELEASED = "released."
_RELEASES_KEPT = 16


class TallyEstimator(PlannedEstimator):
    _design: ClassVar[type[Design]]
    plan_: Plan
    tally_: Tally
    contributions_: tuple[Contribution, ...]  # the parties merged in; empty for a purely local model
    _frame_columns: Columns | None  # those that it was fitted on, if the plan names none
    _released: dict[Release, Share]  # the latest private shares, by release
    _people: People | None

    def _settle(
        self, params: dict[str, Any], summary: Summary, classes: Any, labels: np.ndarray | None, hints: Hints
    ) -> tuple[FlyEncoder | TupleEncoder, tuple[Readout, ...]]:
        return settle(self._design(params, summary, classes, labels, hints))

    def _fitted_rows(self, X: Any) -> tuple[Cpu, Rows]:
        self._require_fitted()
        device = self._open_device()
        if self._frame_columns and is_frame(X):
            return device, device.rows(X, self._frame_columns)
        return device, self._rows(X, device, self.plan_)

    def _note_frame(self, rows: Rows) -> None:
        """Under a plan with no names, later frames are matched to the one that was fitted."""
        if rows.columns and not self.plan_.columns:
            self._frame_columns = rows.columns
            self._remember_features(rows.n_features, rows.columns)

    @staticmethod
    def _labels_of(plan: Plan, labels: np.ndarray | None) -> Callable[[slice], np.ndarray]:
        def labels_of(span: slice) -> np.ndarray:
            if labels is None or plan.classes is None:
                return np.zeros(span.stop - span.start, np.int32)
            return class_numbers(labels[span], plan.classes, span.start)

        return labels_of

    def _count(self, device: Cpu, plan: Plan, tally: Tally, rows: Rows, labels: np.ndarray | None, step: int) -> Tally:
        if step < 0:
            require(not plan.layout.one_bit, "a bloom memory cannot forget; use memory='counting-bloom'")
            require(not self._people, "a model fitted with groups= cannot forget, since it left some rows out")
        return device.count(plan.circuit, tally, rows, self._labels_of(plan, labels), step) if len(rows) else tally

    def _admit(self, device: Cpu, rows: Rows, groups: Any, rows_per_person: int | None, fresh: bool) -> Admission:
        """Which rows may be counted, if each person's are limited."""
        people, most = None if fresh else self._people, parameters.checked("rows_per_person", rows_per_person)
        return admit(people, fresh, device.labels(groups), most, rows)

    def _adopt(self, plan: Plan, tally: Tally, contributions: tuple[Contribution, ...] = ()) -> Self:
        """Becomes the model of this tally. Nothing is set before this, so a failure leaves the model as it was."""
        self.plan_, self.contributions_, self._people = plan, contributions, None
        self._frame_columns, self._released = None, getattr(self, "_released", {})
        self._remember_features(plan.encoder.n_features, plan.columns)
        self._take(tally)
        self._all_from_private_shares = bool(contributions) and all(part.privacy for part in contributions)
        return self

    def _take(self, tally: Tally, admission: Admission | None = None) -> Self:
        """Takes changed counts, which no longer come from private shares alone."""
        self.tally_, self._all_from_private_shares = tally, False
        if admission:
            self._people = admission.commit()
        return self

    def _readouts(self, plan: Plan, n_rows: int = 0) -> tuple[Readout, ...]:
        changed = self._changed(*READOUT_PARAMETERS)
        usable = tuple(readout for readout in plan.readouts if n_rows <= (readout.most_rows or n_rows))
        readouts = chosen_readouts(usable, *(changed.get(name, "auto") for name in READOUT_PARAMETERS))
        if plan.layout.one_bit and readouts[0].kind == "bleach" and readouts[0].bleach not in (1, "rising"):
            raise InvalidValueError(
                f"no count reaches bleach={readouts[0].bleach} in a bloom memory; use counting-bloom"
            )
        return readouts

    def _decay_readout(self, plan: Plan, n_rows: int = 0) -> Readout:
        return next(readout for readout in self._readouts(plan, n_rows) if readout.kind == "decay")

    def novelty(self, X: Any) -> np.ndarray:
        """For each row, from 0 (familiar) to 1 (never seen): its cells' mean decay^count, in the nearest class."""
        device, rows = self._fitted_rows(X)
        circuit, tally, out = self.plan_.circuit, self.tally_, np.empty(len(rows))

        def emit(span: slice, votes: np.ndarray, cells: np.ndarray) -> None:
            taking_part: Any = len(cells)
            if circuit.owners is not None:
                taking_part = (cells != IGNORED).T @ np.eye(votes.shape[1])[circuit.owners]
            elif tally.layout.skips_zero:
                taking_part = (cells != IGNORED).sum(axis=0)[:, None]
            out[span] = 1 - (votes * circuit.depth / np.maximum(taking_part, 1)).max(axis=1)

        device.respond(circuit, tally, rows, self._decay_readout(self.plan_, tally.class_rows.sum()).rule(tally), emit)
        return out

    def share(
        self,
        party: str,
        epsilon: float | None,
        delta: float = 0.0,
        version: int = 0,
        *,
        ledger: Ledger | None = None,
        budget: float | None = None,
    ) -> Share:
        """This party's counts, to send. `epsilon=None` sends them with no privacy; a higher `version` replaces.

        Asked again for the same private release, an unchanged model returns the same share. Any other spends
        epsilon again, which a `ledger` refuses unless the total `budget` allows it.
        """
        self._require_fitted()
        given = {"party": party, "version": version, "epsilon": epsilon, "delta": delta, "budget": budget}
        party, version, epsilon, delta, budget = (parameters.checked(*item) for item in given.items())
        require_party_name(party)
        require(
            not self.contributions_,
            "a merged model cannot share, since its parties would count twice; pass on their shares, or their sum",
        )
        require(ledger is None or isinstance(ledger, Ledger), "ledger must be a tallyfly.Ledger")
        if epsilon is None:
            require(not delta and budget is None, "delta and budget need an epsilon; epsilon=None is no privacy")
            return release.clear_share(self.plan_, self.tally_, party, version)
        require(ledger or budget is None, "a budget needs a ledger to keep count: pass ledger=tallyfly.Ledger()")
        release.require_can_be_private(self.plan_)
        privacy = Privacy(epsilon, delta, self._people.rows_per_person if self._people else None)
        wanted = Release(party, self.plan_.fingerprint, version, privacy, self.tally_.export().digest())

        def draw() -> Share:
            return self._released.get(wanted) or release.private_share(
                self.plan_, self.tally_, party, version, privacy, thread_count(self._param("n_jobs"))
            )

        share = ledger.release(wanted, budget, draw) if ledger else draw()
        self._released = dict([*self._released.items(), (wanted, share)][-_RELEASES_KEPT:])
        return share

    def _extras(self) -> dict[str, np.ndarray]:
        """State beside the tally, for the model's file."""
        counts = self._released and self.tally_.export().digest()
        current = (share for wanted, share in self._released.items() if wanted.counts == counts)
        extras = {f"{_RELEASED}{i}": np.frombuffer(share.to_bytes(), np.uint8) for i, share in enumerate(current)}
        if self._people:
            extras["rows_per_person"] = np.array([self._people.rows_per_person], np.int64)
        if self.contributions_ and not self._all_from_private_shares:
            extras["has_clear_rows"] = np.array([True])
        return extras

    def _restore(self, extras: dict[str, np.ndarray]) -> None:
        shares = [Share.open(array.tobytes()) for name, array in extras.items() if name.startswith(_RELEASED)]
        counts = self.tally_.export().digest() if shares else ""
        for share in shares:
            part = share.contributions[0]
            if part.privacy:
                self._released[Release(part.party, share.fingerprint, part.version, part.privacy, counts)] = share
        self._all_from_private_shares &= "has_clear_rows" not in extras
        if "rows_per_person" in extras:
            most = container.array(extras, "rows_per_person", np.int64, 1)[0]
            self._people = People(parameters.checked("rows_per_person", most), remembered=False)

    @property
    def is_private_(self) -> bool:
        """Whether all that the model holds came through private shares."""
        self._require_fitted()
        return self.plan_.is_public and self._all_from_private_shares

    def to_bytes(self) -> bytes:
        self._require_fitted()
        settings = self._portable(self._settings(), self.plan_.classes)
        return model_file.write(
            model_file.Saved(self.plan_, settings, self.tally_, self.contributions_, self._extras())
        )

    def save(self, path: files.Path) -> None:
        """Writes the model, with its plan, for `tallyfly.load`."""
        files.write(path, self.to_bytes())
