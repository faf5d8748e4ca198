"""Planning, counting, refining and calibrating as sums over parts, wherever those are worked on.

A task may run twice, so none draws noise or changes its arguments. Every sum is of whole numbers, so its order is free.
"""

import copy
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Protocol, TypeVar

import numpy as np

from tallyfly.base.threads import thread_count
from tallyfly.errors import require
from tallyfly.estimators.entry import load
from tallyfly.estimators.make_plan import make_plan
from tallyfly.jobs.local import model_of, require_additive
from tallyfly.jobs.parts import Part
from tallyfly.model.refinement import Support, solve
from tallyfly.plans.plan import Plan
from tallyfly.sums.tally import Tally
from tallyfly.tables.columns.choosing import Choices
from tallyfly.tables.report import Report
from tallyfly.tables.surveys import Survey, add_surveys

Result = TypeVar("Result")
Params = tuple[tuple[str, Any], ...]
Counted = tuple[Tally, Report]
_BIN_SHIFT = 13  # a novelty's bin is the top bits of its float32, which rise with it
_N_BINS = 2**17


class Runner(Protocol):
    n_jobs: int | None  # threads for a task, unless the estimator says

    def total(
        self, task: Callable[..., Result], parts: Sequence[Any], add: Callable[[list[Result]], Result], *shared: Any
    ) -> Result:
        """The sum of `task(part, *shared)` over the parts."""


class Here:
    """One part after another, in this process."""

    n_jobs: int | None = None

    def __init__(self, advance: Callable[[float], None] = lambda _: None) -> None:
        self._advance = advance

    def total(
        self, task: Callable[..., Result], parts: Sequence[Any], add: Callable[[list[Result]], Result], *shared: Any
    ) -> Result:
        total = task(parts[0], *shared)
        for n_done, part in enumerate(parts[1:], 1):
            self._advance(n_done / len(parts))
            total = add([total, task(part, *shared)])
        return total


def task_params(estimator: Any, n_jobs: int | None) -> Params:
    """The parameters that no file carries."""
    return ("n_jobs", estimator.n_jobs or n_jobs), ("device", estimator.device)


@lru_cache(1)
def _plan(data: bytes) -> Plan:
    return Plan.from_bytes(data)


@lru_cache(1)
def opened_model(data: bytes, params: Params) -> Any:
    """Models travel as their files, which are small, and a worker opens each once."""
    return load(data).set_params(**dict(params))


@lru_cache(1)
def _support(model: Any) -> Support:
    return Support(model.plan_, model.tally_)


def plan_for(runner: Runner, parts: Sequence[Part], estimator: Any, choices: Choices) -> Plan:
    """From the sum of the parts' surveys, which is the same however the rows are split."""
    require_additive(estimator)
    whole = runner.total(_survey, parts, _add_surveys, choices, estimator.family != "novelty")
    require(whole, "there are no rows to learn from")
    return make_plan(estimator, surveys=[whole])


def _survey(part: Part, choices: Choices, labelled: bool) -> Survey | None:
    return part.survey(choices, labelled)


def _add_surveys(surveys: list[Survey | None]) -> Survey | None:
    return add_surveys(present) if (present := [survey for survey in surveys if survey]) else None


def count(runner: Runner, parts: Sequence[Part], estimator: Any, plan: Plan) -> tuple[Any, Report]:
    """A copy of the estimator, with the parts' rows counted under the plan."""
    require_additive(estimator)
    tally, report = runner.total(_count, parts, _add_counts, plan.to_bytes(), task_params(estimator, runner.n_jobs))
    return copy.copy(estimator)._adopt(plan, tally), report


def _count(part: Part, plan_file: bytes, params: Params) -> Counted:
    model = model_of(_plan(plan_file), **dict(params))
    report = part.feed(model.plan_, model.partial_fit)
    return model.tally_, report


def _add_counts(counted: list[Counted]) -> Counted:
    tallies, reports = zip(*counted, strict=True)
    total = Tally(tallies[0].layout)
    for tally in tallies:
        total.add(tally)
    return total, sum(reports, Report())


def finish(runner: Runner, parts: Sequence[Part], model: Any) -> Any:
    """What `fit` does after counting."""
    if model.family == "novelty":
        model.offset_ = _threshold(runner, parts, model)
    elif rounds := model._param("refine_rounds"):
        return refine(runner, parts, model, rounds)
    return model


def refine(runner: Runner, parts: Sequence[Part], model: Any, rounds: int) -> Any:
    """Gives the model itself the weights."""
    one_pass = copy.copy(model)._adopt(model.plan_, model.tally_)
    sent = one_pass.to_bytes(), task_params(model, runner.n_jobs)

    def ask_all(direction: np.ndarray | None) -> np.ndarray:
        return runner.total(_product, parts, _add_arrays, *sent, copy.copy(direction))  # the solver overwrites its own

    weights = solve(Support(model.plan_, model.tally_), ask_all, rounds, thread_count(model.n_jobs))
    return model.adopt_weights(weights, rounds)


def _product(part: Part, model_file: bytes, params: Params, direction: np.ndarray | None) -> np.ndarray:
    model = opened_model(model_file, params)
    support = _support(model)
    total = np.zeros(support.shape, np.int64)
    if direction is not None:
        direction = np.require(direction, requirements=["C", "A", "W"])
    part.feed(model.plan_, lambda X, y: model.refinement_party(support, X, y).answer(direction, total))
    return total


def _add_arrays(arrays: list[np.ndarray]) -> np.ndarray:
    total = arrays[0].copy()
    for array in arrays[1:]:
        total += array
    return total


def _threshold(runner: Runner, parts: Sequence[Part], model: Any) -> float:
    """Exactly `calibrate`'s, without gathering the scores: one pass finds its bins, and another the values in them."""
    sent = model.to_bytes(), task_params(model, runner.n_jobs)
    up_to = np.cumsum(runner.total(_score_bins, parts, _add_arrays, *sent)[::-1])  # the most novel first
    rank = (up_to[-1] - 1) * model._param("contamination")
    ranks = np.minimum([int(rank), int(rank) + 1], up_to[-1] - 1)
    bins = np.searchsorted(up_to, ranks, "right")
    scores, counts = runner.total(_scores_in, parts, _add_scores, *sent, _N_BINS - 1 - bins)
    around = scores[np.searchsorted(np.cumsum(counts) + (up_to[bins[0] - 1] if bins[0] else 0), ranks, "right")]
    return float(np.quantile(around, rank - int(rank)))


def _bins(scores: np.ndarray) -> np.ndarray:
    return np.abs(scores).astype(np.float32).view(np.int32) >> _BIN_SHIFT


def _score_bins(part: Part, model_file: bytes, params: Params) -> np.ndarray:
    model, counts = opened_model(model_file, params), np.zeros(_N_BINS, np.int64)
    part.feed(model.plan_, lambda X, _: np.add.at(counts, _bins(model.score_samples(X)), 1))
    return counts


def _scores_in(part: Part, model_file: bytes, params: Params, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    model, found = opened_model(model_file, params), [np.empty(0)]

    def keep(X: Any, _: object) -> None:
        scores = model.score_samples(X)
        found.append(scores[np.isin(_bins(scores), wanted)])

    part.feed(model.plan_, keep)
    return np.unique(np.concatenate(found), return_counts=True)


def _add_scores(counted: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    scores, counts = map(np.concatenate, zip(*counted, strict=True))
    distinct, positions = np.unique(scores, return_inverse=True)
    return distinct, np.bincount(positions, counts, len(distinct)).astype(np.int64)
