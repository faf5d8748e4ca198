"""What every estimator that keeps a tally does: count, share and save."""

from typing import Any, Self

import numpy as np

from tallyfly import model_file, parameters
from tallyfly.devices import Cpu
from tallyfly.encoders.spec import require
from tallyfly.errors import InvalidValueError
from tallyfly.estimators.planned import READOUT_PARAMETERS, PlannedEstimator
from tallyfly.io import files
from tallyfly.kernels.cells import IGNORED
from tallyfly.labels import class_numbers
from tallyfly.plan import Plan
from tallyfly.readout import Readout, chosen_readouts
from tallyfly.rows import Rows
from tallyfly.share import Contribution, Share
from tallyfly.tally import Tally


class TallyEstimator(PlannedEstimator):
    plan_: Plan
    tally_: Tally
    contributions_: tuple[Contribution, ...]  # the parties merged in; empty for a purely local model

    def _fitted_rows(self, X: Any) -> tuple[Cpu, Rows]:
        self._require_fitted()
        device = self._open_device()
        return device, self._rows(X, device, self.plan_)

    @staticmethod
    def _count(device: Cpu, plan: Plan, tally: Tally, rows: Rows, labels: np.ndarray | None, step: int) -> Tally:
        def labels_of(span: slice) -> np.ndarray:
            if labels is None or plan.classes is None:
                return np.zeros(span.stop - span.start, np.int32)
            return class_numbers(labels[span], plan.classes, span.start)

        require(step > 0 or not plan.layout.one_bit, "a bloom memory cannot forget; use memory='counting-bloom'")
        return device.count(plan.wired, tally, rows, labels_of, step)

    def _adopt(self, plan: Plan, tally: Tally, contributions: tuple[Contribution, ...] = ()) -> Self:
        """Becomes the model of this tally. Nothing is set before this, so a failure leaves the model as it was."""
        self.plan_, self.tally_, self.contributions_ = plan, tally, contributions
        self._remember_features(plan.encoder.n_features, plan.columns)
        return self

    def _readouts(self, plan: Plan) -> tuple[Readout, ...]:
        changed = self._changed(*READOUT_PARAMETERS)
        readouts = chosen_readouts(plan.readouts, *(changed.get(name, "auto") for name in READOUT_PARAMETERS))
        if plan.layout.one_bit and readouts[0].kind == "bleach" and readouts[0].bleach not in (1, "rising"):
            raise InvalidValueError(
                f"no count reaches bleach={readouts[0].bleach} in a bloom memory; use counting-bloom"
            )
        return readouts

    def _decay_readout(self, plan: Plan) -> Readout:
        return next(readout for readout in self._readouts(plan) if readout.kind == "decay")

    def novelty(self, X: Any) -> np.ndarray:
        """For each row, from 0 (familiar) to 1 (never seen): its cells' mean decay^count, in the nearest class."""
        device, rows = self._fitted_rows(X)
        encoder, tally, out = self.plan_.wired, self.tally_, np.empty(len(rows))

        def emit(span: slice, votes: np.ndarray, cells: np.ndarray) -> None:
            taking_part: Any = len(cells)
            if encoder.owners is not None:
                taking_part = (cells != IGNORED).T @ np.eye(votes.shape[1])[encoder.owners]
            elif tally.layout.skips_zero:
                taking_part = (cells != IGNORED).sum(axis=0)[:, None]
            out[span] = 1 - (votes * encoder.depth / np.maximum(taking_part, 1)).max(axis=1)

        device.respond(encoder, tally, rows, self._decay_readout(self.plan_).rule(tally.class_rows, tally.most), emit)
        return out

    def share(self, party: str, epsilon: float | None, delta: float = 0.0, version: int = 0) -> Share:
        """This party's counts, to send. `epsilon=None` sends them with no privacy; a higher `version` replaces."""
        self._require_fitted()
        party, version = parameters.checked("party", party), parameters.checked("version", version)
        require(
            not self.contributions_,
            "a merged model cannot share, since its parties would count twice; pass on "
            "their shares, or the sum of them",
        )
        require(epsilon is None and not delta, "private shares are not available; epsilon=None shares with no privacy")
        counts = self.tally_.export()
        rows = int(counts.class_rows.sum())
        contribution = Contribution(party=party, version=version, rows=rows, digest=counts.digest())
        return Share.of(counts, self.plan_.fingerprint, (contribution,))

    def _extras(self) -> dict[str, np.ndarray]:
        """Learned state beside the tally, for the model's file."""
        return {}

    def _restore(self, extras: dict[str, np.ndarray]) -> None:
        require(not extras, "it holds arrays that its model has no use for")

    def to_bytes(self) -> bytes:
        self._require_fitted()
        settings = self._portable(self._settings(), self.plan_.classes)
        return model_file.write(
            model_file.Saved(self.plan_, settings, self.tally_, self.contributions_, self._extras())
        )

    def save(self, path: files.Path) -> None:
        """Writes the model, with its plan, for `tallyfly.load`."""
        files.write(path, self.to_bytes())
