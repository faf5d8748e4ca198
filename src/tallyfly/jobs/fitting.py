"""Fitting a model to parts that are never in memory together: planning, refining and calibrating are all sums."""

from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np

from tallyfly.errors import require
from tallyfly.jobs.answering import Respondent
from tallyfly.jobs.counting import count
from tallyfly.jobs.parts import Chunk, Part
from tallyfly.jobs.runners import Here, Runner, SentModel
from tallyfly.jobs.splits import split_of
from tallyfly.model.classifier import Classifier
from tallyfly.model.model import Model
from tallyfly.model.novelty_filter import NoveltyFilter
from tallyfly.model.refinement.protocol import Problem, Request
from tallyfly.planning.basis import Basis
from tallyfly.planning.planner import plan_from
from tallyfly.plans.plan import Plan
from tallyfly.plans.settings import Settings
from tallyfly.sums.round_payload import RoundSums
from tallyfly.tables.columns.choosing import Choices
from tallyfly.tables.inputs import rows_under
from tallyfly.tables.report import Report
from tallyfly.tables.surveys import Survey, add_surveys

_BIN_SHIFT = 13  # a novelty's bin is the top bits of its float32, which rise with it
_N_BINS = 2**17


def plan_for(runner: Runner, parts: Sequence[Part], settings: Settings, choices: Choices) -> Plan:
    """From the sum of the parts' surveys, which is the same however the rows are split."""
    settings.require_additive()
    whole = runner.total(_survey, parts, _add_surveys, choices, settings.family.classifies)
    require(whole, "there are no rows to learn from")
    return plan_from(Basis.of_surveys(settings, [whole], Choices()), settings)


def _survey(part: Part, choices: Choices, labelled: bool) -> Survey | None:
    return part.survey(choices, labelled)


def _add_surveys(surveys: list[Survey | None]) -> Survey | None:
    present = [survey for survey in surveys if survey]
    return add_surveys(present) if present else None


def fit(runner: Runner, parts: Sequence[Part], plan: Plan, settings: Settings, title: str) -> tuple[Model, Report]:
    """What `Model.fit` would give for all the rows together."""
    model, report = count(runner, parts, plan, settings)
    report.judge(title)
    if isinstance(model, NoveltyFilter):
        model.set_threshold(_threshold(runner, parts, model))
    elif isinstance(model, Classifier) and (rounds := settings.refine_rounds):
        refine(runner, parts, model, rounds)
    return model, report


def fit_in_order(part: Part, plan: Plan, settings: Settings, title: str) -> Model:
    """Like `fit`, for a filter with recovery. Its weights depend on the order of the rows, so it takes one part."""
    model = NoveltyFilter(plan, settings)
    latest = np.empty(0)

    def take(chunk: Chunk) -> None:
        nonlocal latest
        novelty = model.observe(rows_under(plan, model.device, chunk.X))
        latest = np.append(latest, novelty)[-model.n_latest_rows :]

    report = part.feed(plan, take)
    report.judge(title)
    model.split = split_of(report.selection, report.missing)
    if model.follows_drift:
        model.calibrate_on_arrival(latest)
    else:
        model.set_threshold(_threshold(Here(), [part], model))
    return model


def refine(runner: Runner, parts: Sequence[Part], model: Classifier, rounds: int) -> Classifier:
    """Gives an unrefined model its weights."""
    problem = model.problem()
    if isinstance(runner, Here):
        return model.set_weights(problem.solve_here([Respondent(parts, model, problem)], rounds), rounds)
    sent = SentModel.of(model, runner.n_jobs)

    def ask_all(request: Request) -> RoundSums:
        return runner.total(_answer, parts, _add_answers, sent, request)

    return model.set_weights(problem.solve(ask_all, rounds), rounds)


@lru_cache(1)
def _problem(model: Classifier) -> Problem:
    return model.problem()


def _answer(part: Part, sent: SentModel, request: Request) -> RoundSums:
    model = sent.opened()
    return Respondent([part], model, _problem(model)).answer(request)


def _add_answers(answers: list[RoundSums]) -> RoundSums:
    return reduce(RoundSums.plus, answers)


def _add_arrays(arrays: list[np.ndarray]) -> np.ndarray:
    total = arrays[0].copy()
    for array in arrays[1:]:
        total += array
    return total


def _threshold(runner: Runner, parts: Sequence[Part], model: NoveltyFilter) -> float:
    """Exactly `calibrate`'s, without gathering the scores: one pass finds its bins, and another the values in them."""
    sent = SentModel.of(model, runner.n_jobs)
    up_to = np.cumsum(runner.total(_score_bins, parts, _add_arrays, sent)[::-1])  # the most novel first
    rank = (up_to[-1] - 1) * model.settings["contamination"]
    ranks = np.minimum([int(rank), int(rank) + 1], up_to[-1] - 1)
    bins = np.searchsorted(up_to, ranks, "right")
    scores, counts = runner.total(_scores_in, parts, _add_scores, sent, _N_BINS - 1 - bins)
    n_before = up_to[bins[0] - 1] if bins[0] else 0
    around = scores[np.searchsorted(np.cumsum(counts) + n_before, ranks, "right")]
    return float(np.quantile(around, rank - int(rank)))


def _bins(scores: np.ndarray) -> np.ndarray:
    return np.abs(scores).astype(np.float32).view(np.int32) >> _BIN_SHIFT


def _scores_of(model: NoveltyFilter, chunk: Chunk) -> np.ndarray:
    return model.scores(rows_under(model.plan, model.device, chunk.X))


def _score_bins(part: Part, sent: SentModel) -> np.ndarray:
    model = sent.opened()
    counts = np.zeros(_N_BINS, np.int64)
    part.feed(model.plan, lambda chunk: np.add.at(counts, _bins(_scores_of(model, chunk)), 1))
    return counts


def _scores_in(part: Part, sent: SentModel, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    model = sent.opened()
    found = [np.empty(0)]

    def take(chunk: Chunk) -> None:
        scores = _scores_of(model, chunk)
        found.append(scores[np.isin(_bins(scores), wanted)])

    part.feed(model.plan, take)
    return np.unique(np.concatenate(found), return_counts=True)


def _add_scores(counted: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    scores, counts = map(np.concatenate, zip(*counted, strict=True))
    distinct, positions = np.unique(scores, return_inverse=True)
    return distinct, np.bincount(positions, counts, len(distinct)).astype(np.int64)
