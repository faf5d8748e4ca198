"""Makes a plan, and tells whether settings agree with one."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np

from tallyfly.encoders.no_cells import NoCells
from tallyfly.encoders.tuples import TupleEncoder
from tallyfly.errors import InvalidValueError, require
from tallyfly.planning.additive import plan_additive
from tallyfly.planning.apportioning import hints_for_cells
from tallyfly.planning.basis import Basis
from tallyfly.planning.design import Design
from tallyfly.planning.fly import FlyDesign, NoveltyDesign
from tallyfly.planning.hints import Hints
from tallyfly.planning.outlook import Outlook
from tallyfly.planning.search import settle
from tallyfly.planning.wisard import TupleDesign, flat_mapping
from tallyfly.plans.families import TERM_PARAMETERS
from tallyfly.plans.plan import Plan
from tallyfly.plans.readout import Kind, Readout
from tallyfly.plans.settings import READOUT_PARAMETERS, Settings
from tallyfly.rows.classes import MOST_LONE, refuse_measurement
from tallyfly.rows.column import Column
from tallyfly.rows.labels import Label, as_labels, class_numbers, classes_in

_DESIGNS: dict[str, type[Design]] = {design.family: design for design in (TupleDesign, FlyDesign, NoveltyDesign)}


def plan_from(
    basis: Basis,
    settings: Settings,
    classes: Any = None,
    label: str | None = None,
    hints: Hints = Hints(),
    for_a_stream: bool = False,
) -> Plan:
    """`classes` and `label` take the place of those in the basis."""
    family = settings.family
    summary = basis.summary
    chosen_classes = _classes(basis, classes) if family.classifies else None
    basis.require_variety()
    label_column = summary.label_column
    if label:
        label_column = replace(label_column or Column(label, "label"), name=label)
    outlook = Outlook(settings, summary, len(chosen_classes) if chosen_classes else 1, hints)
    additive = plan_additive(outlook, for_a_stream)
    if family.has_cells:
        left = hints_for_cells(outlook, additive)
        design = _DESIGNS[family.name](settings.all(), summary, chosen_classes, basis.labels, left)
        encoder, readouts, additive = settle(design, additive)
    else:
        encoder = NoCells(n_features=summary.n_features, random_state=outlook.seed)
        readouts = tuple(Readout(kind=kind) for kind in get_args(Kind))
    saved = settings.for_file(chosen_classes)
    return Plan(
        family=family.name,
        source=basis.source,
        classes=chosen_classes,
        readouts=settings.readouts(readouts),
        settings={name: value for name, value in saved.items() if name not in READOUT_PARAMETERS},
        label_column=label_column if family.classifies else None,
        columns=summary.columns,
        encoder=encoder,
        sized_for_epsilon=hints.epsilon,
        additive=additive,
        bounds=basis.bounds_of_arrays(settings),
    )


def _classes(basis: Basis, declared: Any) -> tuple[Label, ...]:
    met = as_labels(list(basis.classes), len(basis.classes)) if basis.classes else basis.labels
    if declared is None:
        require(
            met is not None,
            "a classifier's plan needs labels in its sample or surveys (`label=`), classes in its schema, "
            "or `classes=`",
        )
        classes = classes_in(met)
        if len(classes) == 1 and basis.source != "schema":
            raise InvalidValueError(
                f"the rows have only one class, {classes[0]!r}, so there is nothing to tell apart; check the label, "
                "or name every class with `classes=`"
            )
        if basis.labels is not None and not basis.classes:  # those that are listed were judged on all rows
            _refuse_measurement(basis.labels, classes)
        return classes
    classes = classes_in(declared)
    if met is not None:
        class_numbers(met, classes)  # refuses one that was not declared
    return classes


def _refuse_measurement(labels: np.ndarray, classes: tuple[Label, ...]) -> None:
    if len(classes) > MOST_LONE:  # else it cannot be one, and counting the rows would be wasted
        class_rows = np.bincount(class_numbers(labels, classes), minlength=len(classes))
        refuse_measurement(dict(zip(classes, class_rows.tolist(), strict=True)))


def require_agreement(settings: Settings, plan: Plan) -> None:
    """An encoder's parameter may be left at its default, or say what the plan says."""
    family = settings.family
    require(
        plan.family == family.name, f"{family.estimator_name} cannot use a {plan.family} plan; see plan.estimator()"
    )
    for name, value in settings.only(family.encoder_parameters).chosen.items():
        if not _agrees(plan, name, value):
            raise InvalidValueError(
                f"{name}={repr(value)[:80]} conflicts with the plan, which fixes it for every party; "
                f"leave {name} at its default, or make a new plan"
            )


def _agrees(plan: Plan, name: str, value: Any) -> bool:
    encoder = plan.encoder
    if name == "random_state" and not isinstance(value, int):
        return True
    if name in TERM_PARAMETERS and not hasattr(encoder, name):
        return plan.additive is not None and value == getattr(plan.additive.terms, name, None)
    if isinstance(encoder, TupleEncoder):
        if name == "mapping":
            return flat_mapping(value, plan.classes or ()) == (encoder.mapping, encoder.owners)
        if name == "n_rams" and value is None and encoder.mapping is not None:
            return True
        if name == "width" and encoder.memory == "table":
            value = min(value, 2 ** min(encoder.tuple_size, 62))
    return (value or None) == (getattr(encoder, name) or None)
