"""All that a report says. It comes from the model and the score files, and from no one's rows."""

from dataclasses import asdict
from importlib import metadata
from typing import Any

import numpy as np

from tallyfly.encoders.curves import CurveTerms
from tallyfly.judging import measures
from tallyfly.judging.outcomes import Outcomes
from tallyfly.judging.pool import Pool
from tallyfly.judging.results import FEWEST_ROWS, sure_rows
from tallyfly.judging.wording import calibration_in_words
from tallyfly.model import explaining
from tallyfly.model.blending import Blend
from tallyfly.model.calibration import threshold_of
from tallyfly.model.classifier import Classifier
from tallyfly.reporting import Facts, words
from tallyfly.rows.column import Column
from tallyfly.sharing.contribution import Contribution, party_key
from tallyfly.tables.columns.wording import column_in_words

_ROC_POINTS = 200
_MOST_LINES = 6  # in one chart


def facts_of(model: Classifier, pool: Pool | None, positive: Any, title: str | None) -> Facts:
    number = model.positive_class(positive)
    has_two = model.plan.n_classes == 2
    parties = _party_facts(model, pool)
    facts = {
        "title": title or f"A model to predict {model.plan.label or 'the class'}",
        "tallyfly": metadata.version("tallyfly"),
        "private": model.is_private and all(party["private"] for party in parties),
        "model": _model_facts(model, number if has_two else None),
        "parties": parties,
        "columns": _column_facts(model, number),
        "performance": pool and pool.results(model, positive) | {"roc": _roc_lines(model, pool, number)},
    }
    privacy = list(words.privacy(facts))
    return facts | {"summary": words.summary(facts), "privacy": privacy, "limits": words.limits(facts)}


def _model_facts(model: Classifier, positive: int | None) -> Facts:
    plan = model.plan
    return {
        "digest": model.digest(),
        "plan": plan.fingerprint,
        "kind": model.settings.family.title,
        "plan_source": plan.source,
        "plan_is_public": plan.is_public,
        "label": plan.label,
        "classes": model.classes.tolist(),
        "positive": None if positive is None else model.classes.tolist()[positive],
        "threshold": None if positive is None else threshold_of(model.cut, positive),
        "rows": max(model.n_rows, 0),
        "class_rows": np.rint(model.class_rows).astype(np.int64).tolist(),
        "forgotten_rows": model.n_forgotten,
        "noisy": any(part.privacy for part in model.contributions),
        "private": model.is_private,
        "features": plan.encoder.n_features,
        "cells_weight": model.blend.cells_weight if model.blend else 1.0,
        "settings": model.saved_settings,
        "keyholders": [key.name for key in plan.protection.keyholders],
        "signed": bool(plan.protection.parties),
        "calibration": model.calibration and asdict(model.calibration) | {"private": model.calibration.is_private},
        "calibration_in_words": calibration_in_words(model),
    }


def _party_facts(model: Classifier, pool: Pool | None) -> list[Facts]:
    shared = {party_key(part.party): part for part in model.contributions}
    scored = {party_key(part.party): part for part in (pool.contributions if pool else ())}
    return [
        {
            "party": cost.party,
            "share": _sent_facts(shared.get(key)),
            "score_file": _sent_facts(scored.get(key)),
            "in_all": cost.privacy and asdict(cost.privacy),
            "private": cost.privacy is not None and cost.privacy.protects,
            "experiment": cost.experiment,
        }
        for key, cost in sorted(model.costs(scored.values()).items())
    ]


def _sent_facts(part: Contribution | None) -> Facts | None:
    if part is None:
        return None
    return {
        "rows": None if part.opened else part.about_rows,
        "privacy": part.privacy and asdict(part.privacy),
        "private": part.is_private,
        "sealed": part.opened is not None,
        "experiment": part.experiment,
        "split": part.split and asdict(part.split),
    }


def _column_facts(model: Classifier, positive: int) -> list[Facts]:
    plan = model.plan
    if not (plan.additive and model.moments and isinstance(plan.additive.terms, CurveTerms)):
        return [_declared(column) for column in plan.columns or ()]
    importances = model.importances()
    if importances is None:  # its moments still tell what is missing
        unused = explaining.curves(plan, Blend.of(plan.additive, model.moments, model.tally))
        return [_declared(curve.column) | {"missing": _missing(curve)} for curve in unused]
    return [
        _declared(curve.column)
        | {"missing": _missing(curve), "importance": importance, "curve": _curve_facts(curve, model, positive)}
        for curve, importance in zip(model.curves(), importances.tolist(), strict=True)
    ]


def _declared(column: Column) -> Facts:
    stated = {"name": column.name, "kind": column.kind, "values": column_in_words(column)}
    return stated | {"missing": None, "importance": None, "curve": None}


def _missing(curve: explaining.Curve) -> float:
    return float(np.clip(curve.shares[-1], 0, 1))


def _curve_facts(curve: explaining.Curve, model: Classifier, positive: int) -> Facts:
    """Effects on the positive class's log-odds or, with more classes, on each one's score."""
    classes = model.classes.tolist()
    if len(classes) == 2:
        effects = {classes[positive]: curve.effects[:, 1] * (1 if positive else -1)}
    else:
        effects = dict(zip(classes[:_MOST_LINES], curve.effects.T, strict=False))
    places, numbers = curve.points()
    return {
        "places": places,
        "lines": [
            {
                "class": label,
                "effects": own[numbers].tolist(),
                "if_missing": float(own[-1]) if curve.has_missing else None,
            }
            for label, own in effects.items()
        ],
    }


def _roc_lines(model: Classifier, pool: Pool, positive: int) -> list[Facts]:
    """With two classes, all the rows and then each site's, if there are few. With more, each of the first classes."""
    if model.plan.n_classes > 2:
        lines = [_roc_line(str(label), pool.whole, i) for i, label in enumerate(model.classes[:_MOST_LINES])]
    else:
        sites = pool.sites if 1 < len(pool.sites) < _MOST_LINES else []
        lines = [_roc_line("all sites", pool.whole, positive)]
        lines += [_roc_line(", ".join(site.parties), site.outcomes, positive) for site in sites]
    return [line for line in lines if line]


def _roc_line(name: str, outcomes: Outcomes, number: int) -> Facts | None:
    ranking = outcomes.rankings[number]
    if sure_rows(ranking) < FEWEST_ROWS:
        return None
    rest, own = measures.roc_curve(ranking)
    kept = np.unique(np.searchsorted(rest + own, np.linspace(0, 2, _ROC_POINTS)))
    return {
        "name": name,
        "false_positives": rest[kept].round(4).tolist(),
        "true_positives": own[kept].round(4).tolist(),
    }
