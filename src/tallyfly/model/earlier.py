"""A merged model, as one of the things that a later merge adds up."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

from tallyfly.base import files
from tallyfly.errors import MergeError, TallyflyWarning, require
from tallyfly.model.classifier import Classifier
from tallyfly.model.model import Model
from tallyfly.model.novelty_filter import NoveltyFilter
from tallyfly.plans.new_classes import settings_for
from tallyfly.plans.plan import Plan
from tallyfly.plans.settings import Settings
from tallyfly.sharing.contribution import stated_rows
from tallyfly.sharing.summand import Summand, plan_of


class Earlier(NamedTuple):
    model: Model
    title: str
    is_vouched_for: bool = False

    def summand(self, plan: Plan) -> Summand:
        own = self.model.plan
        narrow = plan_of(self.title, own.fingerprint, own.added_classes, plan)
        with files.blame(self.title, MergeError):
            require(
                (own.fingerprint, own.protection) == (narrow.fingerprint, narrow.protection),
                f"it was merged under another plan: its fingerprint is {own.fingerprint[:12]}, not "
                f"{plan.fingerprint[:12]}",
            )
            self.model.require_only_shares()
            self._require_no_clear_rows()
            self._require_protected(plan)
        return Summand(self.title, self.model.contributions, self.model.sums, is_model=True).widened(narrow, plan)

    def _require_no_clear_rows(self) -> None:
        """Beside private shares. The oldest files show them only by not being private."""
        model = self.model
        could_be_private = model.plan.is_public and all(part.is_private for part in model.contributions)
        if model.is_private or not could_be_private:
            return
        n_estimates = sum(len(part.all_draws) for part in model.contributions)  # each was rounded
        has_more_rows = model.plan.payload_kind.n_rows(model.sums()) > stated_rows(model.contributions) + n_estimates
        require(
            _is_calibrated(model) and not has_more_rows,
            "it has learned exact rows since it was merged; give the model as it was merged",
        )

    def _require_protected(self, plan: Plan) -> None:
        protection = plan.protection
        parts = self.model.contributions
        require(not protection.is_sealed or all(part.opened for part in parts), "some of its shares were not sealed")
        if not protection.parties:
            return
        require(
            self.is_vouched_for or self.model.is_merged_here,
            "this plan takes only signed shares, and anyone could have made a model's file; if you merged it yourself, "
            "give it as `onto=`",
        )
        require(
            all(part.party in protection.party_keys for part in parts), "it has a party that the plan does not list"
        )


def carried_over(earlier: Sequence[Earlier], plan: Plan) -> Settings | None:
    """The settings that the models agree on, if any. Warns of what they had that holds only for their own counts."""
    chosen = []
    for model, title, _ in earlier:
        warn_of_what_is_lost(model, title)
        settings = settings_for(model.settings, model.plan.classes or (), plan.classes or ())
        chosen.append(settings.changed({"refine_rounds": 0}) if settings.refine_rounds else settings)
    return chosen[0] if chosen and all(settings == chosen[0] for settings in chosen) else None


def _is_calibrated(model: Model) -> bool:
    return bool(model.calibration) or (isinstance(model, NoveltyFilter) and model.threshold is not None)


def warn_of_what_is_lost(model: Model, title: str) -> None:
    lost = []
    if isinstance(model, Classifier) and model.is_refined:
        lost.append("refined")
    if _is_calibrated(model):
        lost.append("calibrated")
    if lost:
        done = " and ".join(lost)
        message = f"{title} was {done} for its counts as they stood, so the new model must be {done} again"
        warnings.warn(message, TallyflyWarning, stacklevel=2)
