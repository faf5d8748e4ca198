"""Refinement across parties, run in one process."""

import copy
from collections.abc import Iterable
from typing import Any

from tallyfly.errors import InvalidTypeError, require
from tallyfly.estimators.classifier import TallyClassifier
from tallyfly.model.refinement import Support, refine_here
from tallyfly.plans.parameters import checked


def copy_to_refine(model: TallyClassifier) -> TallyClassifier:
    """A copy that shares nothing that learning changes."""
    require(isinstance(model, TallyClassifier), "refine takes a fitted WiSARDClassifier or FlyNNClassifier")
    model._require_fitted()
    refined = copy.copy(model)
    refined.tally_, refined._people = model.tally_.copy(), copy.deepcopy(model._people)
    return refined


def refine(model: TallyClassifier, parties: Iterable[tuple[Any, Any]], rounds: int = 15) -> Any:
    """A copy of the model with weights fitted to the parties' (X, y), which must be exactly the rows in its tally.

    Between machines, each round's messages would reveal more of the rows than a clear share does.
    """
    refined, rounds = copy_to_refine(model), checked("rounds", rounds)
    given = list(parties) if isinstance(parties, Iterable) else [parties]  # a generator's own errors are not caught
    try:
        tables = [(X, y) for X, y in given if y is None or len(y)]
    except (TypeError, ValueError):
        raise InvalidTypeError("parties must be a list with one (X, y) for each party") from None
    support = Support(refined.plan_, refined.tally_)
    taking_part = [refined.refinement_party(support, X, y) for X, y in tables]
    return refined.adopt_weights(refine_here(support, taking_part, rounds, model._open_device().n_threads), rounds)
