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
from tallyfly.jobs.threshold import threshold_over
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


def plan_for(runner: Runner, parts: Sequence[Part], settings: Settings, choices: Choices) -> Plan:
    """From the sum of the parts' surveys, which is the same however the rows are split."""
    settings.require_countable_in_parts()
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
        model.set_threshold(threshold_over(runner, parts, model))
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
        model.set_threshold(threshold_over(Here(), [part], model))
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
