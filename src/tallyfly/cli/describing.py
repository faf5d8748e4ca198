"""What a plan, survey, share or model holds, and what it gives away."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from tallyfly.base import records
from tallyfly.base.matching import listed
from tallyfly.cli import describing_keys
from tallyfly.model import explaining
from tallyfly.model.classifier import Classifier
from tallyfly.model.model import Model
from tallyfly.plans.plan import Plan
from tallyfly.rows.column import date_text
from tallyfly.sharing.contribution import Contribution, stated_rows
from tallyfly.sharing.share import Share
from tallyfly.sharing.spending import Cost
from tallyfly.sums.payload import PayloadKind
from tallyfly.sums.round_payload import RoundKind
from tallyfly.sums.score_payload import ScoreKind
from tallyfly.sums.tally import Tally
from tallyfly.tables.columns.profile import Profile
from tallyfly.tables.surveys import Survey

_LEARNED = "the column names, categories and classes, and each column's range and typical values"
_PLAN_REVEALS = {
    "bounds": "only the declared bounds and classes, and nothing of anyone's rows",
    "schema": "only what the schema declares, and nothing of anyone's rows",
    "public sample": f"{_LEARNED}, from a sample declared public",
    "sample": f"{_LEARNED}, from rows not declared public, so it cannot make private shares",
    "surveys": f"{_LEARNED}, from the parties' own rows, so it cannot make private shares",
}
_EXACT_COUNTS = (
    "anyone who has them can test whether a given row was counted, learn roughly what the rows are like, "
    "and read off a row that is alone in its class"
)
_EXACT_SCORES = "anyone who has them and the model can test whether a given row was scored, and read off its class"
_LONG_FIELDS = ("thresholds", "mapping", "owners", "weights", "wired", "centres", "gains", "reaches")


def kind_of_file(held: Any) -> str:
    if isinstance(held, Share) and held.header.payload == ScoreKind.tag:
        return "score file"
    return {Plan: "plan", Survey: "survey", Share: "share", **describing_keys.KINDS}.get(type(held), "model")


def reveals(held: Any) -> str:
    """A sentence or two."""
    words = _revealed_by_kind(held)
    if added := getattr(getattr(held, "plan", held), "added_classes", ()):
        words += f" It also shows, with no noise, that these classes were added to the plan: {listed(added, 30)}."
    return words


def _revealed_by_kind(held: Any) -> str:
    kind = kind_of_file(held)
    if kind in describing_keys.WHAT:
        return describing_keys.reveals(held)
    if kind == "plan":
        return f"This plan reveals {_PLAN_REVEALS[held.source]}."
    if kind == "survey":
        return (
            "This survey reveals, with no privacy, the column names, the rows in each class, and each column's values "
            "with their counts (exact where there are few), also by class, though not otherwise which values share a "
            "row."
        )
    if kind == "share" and _is_answer(held):
        return (
            "This share answers a round of refinement. It reveals, with no privacy, each cell's sum of its rows' "
            "errors, which tells more than their counts."
        )
    if kind == "score file":
        what = _counts_reveal(held.contributions, if_exact=_EXACT_SCORES)
        return f"This score file reveals its parties' names, which model was scored, its groups' names, and {what}."
    if kind == "share":
        return f"This share reveals its parties' names and {_counts_reveal(held.contributions)}."
    sentences = [f"This model reveals {_counts_reveal(list(held.costs().values()), held.is_private)}."]
    if held.plan.classifies and held.is_refined and not held.is_private:
        sentences.append("Its refined weights tell more of its rows than the counts do.")
    sentences.append(f"Its plan reveals {_PLAN_REVEALS[held.plan.source].partition(', so ')[0]}.")
    return " ".join(sentences)


def _is_answer(share: Share) -> bool:
    return isinstance(share.header.kind, RoundKind)


def _counts_reveal(
    contributions: Sequence[Contribution | Cost], nothing_else: bool = True, if_exact: str = _EXACT_COUNTS
) -> str:
    noisy = [part.privacy for part in contributions if part.privacy]
    if not noisy:
        return f"exact counts and sums over its rows, with no privacy: {if_exact}"
    if not all(privacy.protects for privacy in noisy):
        return f"counts with too little noise to protect anyone: {if_exact}"
    if len(noisy) < len(contributions) or not nothing_else:
        return f"counts with noise, but also exact counts, or a threshold or calibration from other rows: {if_exact}"
    epsilon = max(privacy.epsilon for privacy in noisy)
    delta = max(privacy.delta for privacy in noisy)
    replaced = max(privacy.if_replaced()[0] for privacy in noisy)
    unit = "person" if all(privacy.rows_per_person for privacy in noisy) else "row"
    words = (
        f"counts with noise, which limits what they tell about any one {unit} being there or not to "
        f"ε = {epsilon:g}, δ = {delta:g} (for one {unit} replaced by another, ε = {replaced:.3g})"
    )
    if any(part.experiment for part in contributions):
        return f"{words}, but as an experiment: no ledger limits how often the same rows were released"
    return words


def facts(held: Any) -> dict[str, Any]:
    """All that `inspect` shows, as JSON can hold it."""
    kind = kind_of_file(held)
    by_kind: dict[str, Callable[[Any], dict[str, Any]]] = {
        "plan": _plan_facts,
        "survey": _survey_facts,
        "share": _share_facts,
        "score file": _score_facts,
        "model": _model_facts,
    }
    details = by_kind.get(kind, describing_keys.facts)
    return {"kind": kind, "reveals": reveals(held), **details(held)}


def _plan_facts(plan: Plan) -> dict[str, Any]:
    encoder = {name: value for name, value in records.fields_of(plan.encoder).items() if name not in _LONG_FIELDS}
    return {
        "fingerprint": plan.fingerprint,
        "family": plan.family,
        "source": plan.source,
        "public": plan.is_public,
        "label": plan.label,
        "classes": plan.classes,
        "added_classes": plan.added_classes,
        "columns": records.parse(records.encode(plan.columns)),
        "encoder": encoder,
        "readout": plan.readouts[0].kind if plan.has_cells else None,
        "additive": plan.additive and {"terms": plan.additive.terms.kind, "n_terms": plan.additive.terms.n_terms},
        **describing_keys.protection_facts(plan),
    }


def _survey_facts(survey: Survey) -> dict[str, Any]:
    return {
        "rows": survey.n_rows,
        "label": survey.label,
        "class_rows": dict(sorted(survey.label_counts.items())),
        "columns": [_profile_facts(profile, survey.n_rows) for profile in survey.profiles],
    }


def _profile_facts(profile: Profile, n_rows: int) -> dict[str, Any]:
    if profile.left_out:
        return {"name": profile.name, "missing": None, "holds": f"nothing: left out, as {profile.left_out}"}
    parts = []
    for found, what, text in ((profile.numbers, "numbers", "{:.10g}".format), (profile.dates, "dates", date_text)):
        if found.n:
            how = "ranges of" if found.shift else "exact"
            parts.append(f"{len(found.keys):,} {how} {what}, from {text(found.low)} to {text(found.high)}")
    if profile.n_text and profile.texts:
        parts.append(listed(sorted(profile.texts), 8))
    holds = "; ".join(parts) or "nothing"
    return {"name": profile.name, "missing": n_rows - profile.n_present, "holds": holds, "values": profile.texts}


def party_facts(contributions: tuple[Contribution, ...], kind: PayloadKind[Any]) -> list[dict[str, Any]]:
    variances = [part.noise(kind).variance for part in contributions]
    all_rows = stated_rows(contributions) or 1
    all_variance = sum(variances) or 1
    return [
        asdict(part)
        | {"part_of_rows": None if part.opened else part.about_rows / all_rows}
        | {"part_of_noise": variance / all_variance}
        | {"epsilon_if_replaced": part.privacy and part.privacy.if_replaced()[0]}
        for part, variance in zip(contributions, variances, strict=True)
    ]


def _share_facts(share: Share) -> dict[str, Any]:
    return _sent_facts(share) | {"class_rows": None if _is_answer(share) else share.header.extent.class_rows}


def _score_facts(share: Share) -> dict[str, Any]:
    layout = share.header.layout
    return _sent_facts(share) | {"model": layout.model, "by": layout.by, "groups": layout.groups}


def _sent_facts(share: Share) -> dict[str, Any]:
    share.decode()  # a damaged one must not pass for sound
    return {
        "fingerprint": share.fingerprint,
        "added_classes": share.added_classes,
        "private": share.is_private,
        "parties": party_facts(share.contributions, share.header.kind),
        **describing_keys.signature_facts(share.header.signature, lambda: share.message, share.title),
    }


def _model_facts(model: Model) -> dict[str, Any]:
    return _plan_facts(model.plan) | {
        "private": model.is_private,
        "noisy": not isinstance(model.tally, Tally),
        "rows": model.n_rows,
        "class_rows": model.class_rows.tolist(),
        "forgotten_rows": model.n_forgotten,
        "refine_rounds": model.settings.refine_rounds,
        "split": model.split and asdict(model.split),
        "model": model.digest(),
        "calibration": model.calibration and asdict(model.calibration) | {"threshold": model.calibration.threshold},
        **_blend_facts(model),
        "parties": model_party_facts(model),
    }


def _blend_facts(model: Model) -> dict[str, Any]:
    if not isinstance(model, Classifier) or model.blend is None:
        return {}
    names = [column.name for column in explaining.columns_of(model.plan)]
    importances = explaining.importances(model.plan, model.blend).tolist()
    return {"cells_weight": model.blend.cells_weight, "importances": dict(zip(names, importances, strict=True))}


def model_party_facts(model: Model) -> list[dict[str, Any]]:
    """Once rows are forgotten, a sum cannot tell whose are left, unless all are one party's."""
    parties = party_facts(model.contributions, model.plan.payload_kind)
    if not model.n_forgotten:
        return parties
    is_alone = len(parties) == 1 and model.split is None
    left = {"rows": model.n_rows, "part_of_rows": 1.0} if is_alone else {"rows": None, "part_of_rows": None}
    return [party | left | {"rows_sent": party["rows"]} for party in parties]
