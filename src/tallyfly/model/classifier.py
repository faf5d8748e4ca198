"""A model that tells classes apart."""

import copy
import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np

from tallyfly.base import container
from tallyfly.base.matching import listed
from tallyfly.devices.device import Device, LabelsOf
from tallyfly.encoders.tuples import TupleCircuit
from tallyfly.errors import InvalidValueError, TallyflyWarning, require
from tallyfly.model import bounds, explaining, model_file
from tallyfly.model.blending import Blend, BlendScorer
from tallyfly.model.calibration import Calibration
from tallyfly.model.mental_images import mental_images
from tallyfly.model.model import Features, Model
from tallyfly.model.refinement.cell_problem import CellProblem
from tallyfly.model.refinement.protocol import Participant, Problem
from tallyfly.model.refinement.scoring import RidgeScorer, corrected
from tallyfly.model.refinement.support import Support
from tallyfly.model.refinement.term_problem import TermProblem
from tallyfly.model.refinement.weights import RidgeWeights, Weights, start_of, weights_in
from tallyfly.model.scorers import Emit, FadingScorer, Scorer, VoteScorer, log_softmax, softmax
from tallyfly.plans.readout import readout_for
from tallyfly.plans.rounds import private_round_kind
from tallyfly.plans.settings import Settings
from tallyfly.rows.blocks import Rows
from tallyfly.rows.labels import Label, class_numbers, matched
from tallyfly.sums.count_table import CountTable

Finish = Callable[[np.ndarray], np.ndarray]
_OTHER_SETTINGS = (
    "this model was calibrated under other settings, and the correction holds only for those; change them on the model "
    "from before, and calibrate that"
)
_CALIBRATION_DROPPED = "the model changed, so its calibration and threshold were dropped; calibrate it again"
_WEIGHTS_DROPPED = (
    "the counts changed, so the refined weights were dropped; predictions are one-pass until refined again"
)


class Classifier(Model):
    weights: Weights | None = None  # refined, for the tally as it stands
    _blend: Blend | None = None  # solved when it is first needed
    _latest_scorer: tuple[Settings, Scorer] | None = None  # the latest, since making one takes as long as scoring a row

    @property
    def _labels(self) -> tuple[Label, ...]:
        assert self.plan.classes
        return self.plan.classes

    @cached_property
    def classes(self) -> np.ndarray:
        return np.array(self._labels)

    @property
    def is_refined(self) -> bool:
        """Whether it predicts by refined weights. Setting `refine_rounds` to 0 turns back to the readout."""
        return self.weights is not None and self.settings.refine_rounds > 0

    def require_usable_settings(self) -> None:
        super().require_usable_settings()
        self.settings.prior(self._labels, self.tally.class_rows)
        require(
            self.moments or self.settings.chosen.get("additive") is not True,
            "`additive=True` needs a plan with an additive part, and this one has cells alone; make a new plan",
        )

    @property
    def blend(self) -> Blend | None:
        """The additive part and the cells' weight beside it; None if the scores are the cells' alone."""
        if self.is_refined:
            scorer = self._uncalibrated_scorer()
            return scorer.blend if isinstance(scorer, BlendScorer) else None
        return self._blend_under(self.settings)

    def _blend_under(self, settings: Settings) -> Blend | None:
        if not (self.plan.additive and self.moments and settings.wants_blend):
            return None
        if self._blend is None:
            self._blend = Blend.of(self.plan.additive, self.moments, self.tally)
        return self._blend

    def fit(
        self, X: Features, labels: np.ndarray | None = None, persons: Any = None, rows_per_person: int | None = None
    ) -> Self:
        self.require_usable_settings()
        admission = self._admitted(X, persons, rows_per_person)
        self._learn(admission, labels)
        if (rounds := self.settings.refine_rounds) and labels is not None:
            problem = self.problem()
            alone = problem.participant(self.device, admission.rows, self._labels_of(admission.of(labels)))
            self.set_weights(problem.solve_here([alone], rounds), rounds)
        return self

    def scorer(self) -> Scorer:
        """For the counts and settings as they now stand."""
        if self.calibration is None:
            return self._uncalibrated_scorer()
        require(self.calibration.settings == self.saved_settings, _OTHER_SETTINGS)
        return self.calibration.applied_to(self._uncalibrated_scorer())

    def _uncalibrated_scorer(self) -> Scorer:
        settings = self.settings
        if not (self.is_refined or self._blend_under(settings)):
            return self._one_file_scorer(settings)
        latest = self._latest_scorer
        if latest is None or latest[0] != settings:
            latest = settings, self._new_scorer(settings)
            self._latest_scorer = latest
        return latest[1]

    def _new_scorer(self, settings: Settings) -> Scorer:
        weights = self.weights
        if weights is None or not self.is_refined:
            return self._one_file_scorer(settings)
        if isinstance(weights, RidgeWeights):
            return RidgeScorer.of(weights, settings.prior(self._labels, self.tally.class_rows))
        return corrected(self._one_file_scorer(weights.settings_from(settings)), weights)

    def _one_file_scorer(self, settings: Settings) -> Scorer:
        blend = self._blend_under(settings)
        if blend is None:
            return self._cells_scorer(settings, settings.prior(self._labels, self.tally.class_rows))
        cells = self._cells_scorer(settings, np.ones(self.plan.n_classes)) if self.plan.has_cells else None
        return BlendScorer.of(blend, cells, settings.prior(self._labels, blend.part.class_rows))

    def _cells_scorer(self, settings: Settings, prior: np.ndarray | None) -> Scorer:
        circuit = self.plan.circuit
        readout = readout_for(self._readouts(self.n_rows, settings), self.tally)
        scorer = VoteScorer.of(circuit, self.tally, readout, prior)
        outgrown = readout_for(self._readouts(0, settings), self.tally)
        if 0 < (weight := outgrown.weight_at(self.n_rows)) < 1:
            return FadingScorer.of(VoteScorer.of(circuit, self.tally, outgrown, prior), scorer, weight)
        return scorer

    def scores(self, X: Features, finish: Finish = np.asarray) -> np.ndarray:
        """[row, class], or what `finish` makes of them, a span of rows at a time."""
        return self._collected(self.scorer().scores, X, finish)

    def responses(self, X: Features) -> np.ndarray:
        return self._collected(self.scorer().responses, X, np.asarray)

    def decisions(self, X: Features) -> np.ndarray:
        """The scores; with two classes, the second's log-odds."""
        if self.plan.n_classes == 2:
            return self.scores(X, lambda scores: scores[:, 1] - scores[:, 0])
        return self.scores(X)

    def probabilities(self, X: Features) -> np.ndarray:
        return self.scores(X, softmax)

    def log_probabilities(self, X: Features) -> np.ndarray:
        return self.scores(X, log_softmax)

    def explain(self, X: Features) -> np.ndarray:
        """[row, column + 2, class]: each column's part of the scores, the cells', and the baseline."""
        return explaining.explain(self.plan, self.scorer(), self.device, self._arranged(X))

    def effects(self, X: Features) -> np.ndarray:
        """[row, column + 2]: the same parts, of one log-odds for each row."""
        return explaining.effects(self.plan, self.scorer(), self.device, self._arranged(X))

    def importances(self) -> np.ndarray | None:
        """For each column; None if the scores are the cells' alone."""
        return explaining.importances(self.plan, self.blend) if self.blend else None

    def curves(self) -> list[explaining.Curve]:
        if self.blend is None:
            raise InvalidValueError("this model has no curves, since it predicts by its cells alone")
        slope = self.calibration.slope if self.calibration else 1.0
        return [curve._replace(effects=curve.effects * slope) for curve in explaining.curves(self.plan, self.blend)]

    def predict(self, X: Features) -> np.ndarray:
        return self.scores(X, self.likeliest)

    def likeliest(self, scores: np.ndarray) -> np.ndarray:
        """The class with the highest score, of equals the first; or that on the side of a calibrated threshold."""
        return self.classes[self.predicted_numbers(scores)]

    def predicted_numbers(self, scores: np.ndarray) -> np.ndarray:
        return (scores[:, 1] - scores[:, 0] > self.cut).astype(np.intp) if self.cut else scores.argmax(axis=1)

    @property
    def cut(self) -> float:
        """With two classes, the second is predicted above these log-odds."""
        return self.calibration.cut if self.calibration else 0.0

    def positive_class(self, label: Any = None) -> int:
        """The number of the one of two classes that is the event: by default, as calibrated, or else the second."""
        if label is None:
            return self.calibration.positive if self.calibration else 1
        require(len(self._labels) == 2, f"`positive=` is for two classes, and this model has {len(self._labels):,}")
        number = int(matched(np.array([label], object), self._labels)[0])
        require(number >= 0, f"`positive=` must be one of the classes, {listed(self._labels)}, not {label!r}")
        return number

    def with_calibration(self, calibration: Calibration | None) -> Self:
        """It shares this model's sums; see `own_copy`."""
        copied: Self = copy.copy(self)
        copied.calibration = calibration
        return copied

    def own_copy(self) -> Self:
        """One that shares nothing."""
        copied = self.from_saved(model_file.read(container.unwrap(self.to_bytes())))
        copied.settings = self.settings
        return copied

    def _drop_calibration(self) -> None:
        if self.calibration:
            self.calibration = None
            warnings.warn(_CALIBRATION_DROPPED, TallyflyWarning, stacklevel=3)

    def mental_images(self) -> np.ndarray:
        if not isinstance(circuit := self.plan.circuit, TupleCircuit):
            raise InvalidValueError("only a WiSARD model has mental images")
        return mental_images(circuit, self.tally.export())

    def problem(self) -> Problem:
        """What refinement would fit."""
        support = Support(self.plan, self.tally)
        scorer = self._one_file_scorer(self.settings.changed({"class_prior": None}))
        return CellProblem(support, scorer, start_of(self.settings))

    def agreed_problem(self) -> Problem:
        """What the plan's parties fit together. Under a plan with noise it is private, whatever this model holds."""
        if self.plan.protection.privacy is None:
            return self.problem()
        kind = private_round_kind(self.plan)
        settings = self.settings.changed({"class_prior": None})
        scorer = self._one_file_scorer(settings)
        if not (isinstance(scorer, BlendScorer) and self.moments):
            raise InvalidValueError("private rounds refine the additive part, which this model's settings turn off")
        return TermProblem(self.plan, kind, self.moments, scorer, start_of(settings))

    def participant(self, problem: Problem, X: Features, labels: np.ndarray | None) -> Participant:
        """These rows' side of a refinement."""
        return problem.participant(self.device, self._arranged(X), self._labels_of(labels))

    def set_weights(self, weights: Weights, rounds: int) -> Self:
        """From this model's `problem`."""
        self._drop_calibration()
        self.weights = weights
        self._latest_scorer = None
        self.settings = self.settings.changed({"refine_rounds": rounds})
        return self

    def unrefined_copy(self) -> Self:
        """It shares nothing that learning changes."""
        copied: Self = copy.copy(self)
        copied.tally = self.tally.copy()
        copied.moments = copy.deepcopy(self.moments)
        copied.weights = None
        copied._latest_scorer = None
        copied._people = copy.deepcopy(self._people)
        return copied

    def _settings_in_effect(self) -> Settings:
        """A model without weights must not report rounds."""
        if self.settings.refine_rounds and not self.weights:
            return self.settings.changed({"refine_rounds": 0})
        return self.settings

    def _collected(self, each_span: Callable[[Device, Rows, Emit], None], X: Features, finish: Finish) -> np.ndarray:
        rows = self._arranged(X)
        like = finish(np.zeros((0, self.plan.n_classes)))
        out = np.empty((len(rows), *like.shape[1:]), like.dtype)

        def emit(span: slice, values: np.ndarray) -> None:
            out[span] = finish(values)

        each_span(self.device, rows, emit)
        bounds.warn_of_far_rows(self.plan, rows, self.device.n_threads)
        return out

    def _labels_of(self, labels: np.ndarray | None) -> LabelsOf:
        if labels is None:
            raise InvalidValueError("a classifier needs a label for each row")
        return lambda span: class_numbers(labels[span], self._labels, span.start)

    def _set_tally(self, tally: CountTable) -> None:
        was_refined = self.is_refined
        self.weights = None
        self._blend = None
        self._latest_scorer = None
        super()._set_tally(tally)
        self._drop_calibration()
        if was_refined:
            warnings.warn(_WEIGHTS_DROPPED, TallyflyWarning, stacklevel=2)

    def _extras(self) -> container.Arrays:
        extras = super()._extras()
        if self.weights:
            extras |= self.weights.to_arrays()
        return extras

    def _restore(self, extras: container.Arrays) -> None:
        super()._restore(extras)
        self.weights = weights_in(extras, self.plan, self.tally)
