"""The coordinator: a plan, then shares, then refinement if it is asked for, and a saved model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tallyfly.base import files
from tallyfly.base.matching import listed
from tallyfly.engines.flower.messages import Refusal, field
from tallyfly.engines.flower.opener import Opener
from tallyfly.engines.flower.received import Received
from tallyfly.engines.flower.roster import Network, Roster
from tallyfly.engines.flower.run_config import RunConfig
from tallyfly.errors import InvalidValueError, MergeError, require
from tallyfly.jobs.loading import open_any
from tallyfly.model.classifier import Classifier
from tallyfly.model.making import merged_model
from tallyfly.model.model import Model
from tallyfly.model.refinement.protocol import Solver
from tallyfly.planning.basis import Basis
from tallyfly.planning.planner import plan_from
from tallyfly.plans.plan import Plan
from tallyfly.plans.settings import Settings
from tallyfly.sharing.gathering import require_signed_share
from tallyfly.sharing.merge import add_up
from tallyfly.sharing.sealing.envelopes import Envelopes
from tallyfly.sharing.sealing.opening import open_share
from tallyfly.sums.round_payload import RoundExtent
from tallyfly.tables.columns.choosing import Choices
from tallyfly.tables.surveys import add_surveys


class _Sent(NamedTuple):
    party: str
    version: int
    is_noisy: bool


def starting_point(config: RunConfig) -> Plan | Settings:
    """The plan, or the settings to plan with. Refuses what cannot work before any node is asked."""
    plan = _open_plan(config.plan) if config.plan else None
    settings = plan.model_settings if plan else Settings(str(config.model)).changed(config.set)
    settings.require_countable_in_parts()
    holders = [key.name for key in plan.protection.keyholders] if plan else []
    require(set(config.keyholders) <= set(holders), f"keyholders must be among the plan's: {listed(holders) or 'none'}")
    if config.refine_rounds:
        require(not holders, "refinement is not sealed over Flower; under a plan with keyholders, use refine --folder")
        require(settings.family.classifies, "a novelty model cannot be refined")
        if plan:
            plan.require_can_be_refined()
    return plan or settings


def _open_plan(path: Path) -> Plan:
    plan = open_any(path)
    if not isinstance(plan, Plan):
        raise InvalidValueError(f"{path} is not a plan")
    return plan


class Coordinator:
    def __init__(self, config: RunConfig, network: Network, say: Callable[[str], None]) -> None:
        self._config = config
        self._say = say
        self._roster = Roster(network, config, say)
        self._received = Received(config.received)
        self._shares: dict[str, Path] = {}

    def run(self) -> Model:
        config = self._config
        roster = self._roster
        start = starting_point(config)
        roster.greet()
        if config.refine_rounds:  # now, so that no one spends privacy on a share that would be left out
            for party in sorted(roster.nodes.keys() - roster.refiners):
                roster.leave_out(party, Refusal.NO_REFINEMENT.value)
            roster.require_quorum(len(roster.nodes))
        plan = start if isinstance(start, Plan) else self._plan_from_surveys(start)
        self._gather_shares(plan)
        model = self._refined(plan) if config.refine_rounds else self._merged(plan)
        model.save(config.output)
        merged = [part.party for part in model.contributions]
        left_out = sorted(roster.faults.keys() - {*merged, *config.keyholders})
        absent = f", without {listed(left_out, 10)}" if left_out else ""
        self._say(f"Wrote {config.output}: a model from {listed(merged, 10)}{absent}.")
        return model

    @contextmanager
    def _judging(self, party: str, what: str) -> Iterator[None]:
        try:
            yield
        except InvalidValueError as error:
            self._roster.leave_out(party, f"its {what} is invalid: {str(error)[:400]}")

    def _plan_from_surveys(self, settings: Settings) -> Plan:
        roster = self._roster
        kept = self._received.plan([self._config.model, self._config.set])
        if kept.exists():  # another plan would orphan the shares
            self._say(f"Using the plan {kept}; remove it to survey again.")
            return _open_plan(kept)
        roster.require_quorum(len(roster.nodes))
        labelled = settings.family.classifies
        request = {"ask": b"survey", "labelled": b"yes"} if labelled else {"ask": b"survey"}
        surveys = {}
        for party, reply in roster.ask(request):
            with self._judging(party, "survey"):
                found = add_surveys([field(reply, "survey")])
                require(found.named and bool(found.label_counts) == labelled, "it is not of the kind asked for")
                path = self._received.survey(party)
                found.save(path)
                surveys[party] = path
        roster.require_quorum(len(surveys))
        basis = Basis.of_surveys(settings, [surveys[party] for party in sorted(surveys)], Choices())
        plan = plan_from(basis, settings)
        plan.save(kept)
        self._say(f"Wrote {kept}: plan {plan.fingerprint}, from {len(surveys)} surveys.")
        return plan

    def _checked(self, plan: Plan, source: files.Source) -> _Sent:
        if plan.protection.is_sealed:
            return self._checked_seal(plan, source)
        vet = partial(require_signed_share, plan)
        _, contributions = add_up([source], plan.fingerprint, plan.payload_kind, self._config.max_rows, True, vet)
        require(len(contributions) == 1, "it is a sum of several")
        part = contributions[0]
        return _Sent(part.party, part.version, part.privacy is not None)

    def _checked_seal(self, plan: Plan, source: files.Source) -> _Sent:
        envelopes = Envelopes.of(plan, [open_share(source)])
        require(not envelopes.conditions.request, "it is not a share of counts")
        origin = envelopes.origins[0]
        return _Sent(origin.party, origin.version, envelopes.conditions.privacy is not None)

    def _kept_shares(self, plan: Plan) -> dict[str, _Sent]:
        kept = {}
        for path in self._received.shares(plan.fingerprint):
            try:
                part = self._checked(plan, path)
            except InvalidValueError as error:
                self._say(f"A kept share cannot be used: {error}.")
            else:
                is_wanted = part.party in self._config.parties or not self._config.parties
                if is_wanted and path == self._received.share(plan.fingerprint, part.party):
                    kept[part.party] = part
        return kept

    def _gather_shares(self, plan: Plan) -> None:
        """Every node is asked, so that the model is current. A kept share stands in for one that has gone."""
        roster = self._roster
        kept = self._kept_shares(plan)
        roster.require_quorum(len(roster.nodes.keys() | kept.keys()))
        request = {"ask": b"share", "plan": plan.to_bytes(), "fingerprint": plan.fingerprint.encode()}
        for party, reply in roster.ask(request):
            with self._judging(party, "share"):
                part = self._checked(plan, field(reply, "share"))
                require(part.party == party, f"it is from {part.party!r}")
                require(party not in kept or kept[party].version <= part.version, "a higher version is kept")
                require(not (part.is_noisy and self._config.refine_rounds), "its noise rules out refinement")
                path = self._received.share(plan.fingerprint, party)
                files.write(path, reply["share"])
                self._shares[party] = path
                self._say(f"Received the share of {party!r}.")
        if not self._config.refine_rounds:
            for party in sorted(kept.keys() - self._shares.keys() - roster.unwilling):
                self._shares[party] = self._received.share(plan.fingerprint, party)
                self._say(f"Using the share of {party!r} kept from an earlier run.")

    def _merged(self, plan: Plan) -> Model:
        config = self._config
        if plan.protection.is_sealed:
            opener = Opener(plan, self._roster, self._received, self._say)
            return merged_model(plan, opener.to_merge(self._shares), config.max_rows)
        while True:
            self._roster.require_quorum(len(self._shares))
            try:
                return merged_model(
                    plan,
                    list(self._shares.values()),
                    allow_noisy=config.allow_noisy,
                    will_refine=config.refine_rounds > 0,
                    allow_unusual=config.allow_unusual,
                )
            except MergeError as error:  # each is sound by itself, so one is too noisy or too odd beside the rest
                if error.party not in self._shares:
                    raise
                del self._shares[error.party]
                self._roster.leave_out(error.party, str(error))

    def _refined(self, plan: Plan) -> Model:
        """Weights belong to one tally, so the loss of a party starts the rounds again."""
        while True:
            model = self._merged(plan)
            assert isinstance(model, Classifier)
            self._roster.nodes = {party: node for party, node in self._roster.nodes.items() if party in self._shares}
            if solver := self._solved(model):
                return model.set_weights(solver.weights(), self._config.refine_rounds)
            self._shares = {party: self._shares[party] for party in self._roster.nodes}
            self._roster.require_quorum(len(self._shares))
            self._say(f"Refinement starts again from the shares of {listed(sorted(self._shares), 10)}.")

    def _solved(self, model: Classifier) -> Solver | None:
        plan = model.plan
        rounds = self._config.refine_rounds
        rows = {part.party: part.about_rows for part in model.contributions}
        problem = model.problem()
        kind = problem.kind
        solver = problem.solver(rounds)
        standing = {"ask": b"refine", "plan": plan.to_bytes(), "total": model.total().to_bytes()}
        while request := solver.request:
            total = kind.new_total()
            for party, reply in self._roster.ask(standing | {"request": request.to_bytes()}):
                with self._judging(party, "answer"):
                    sums = kind.unpack(field(reply, "slopes"), RoundExtent(), None)
                    require(kind.n_rows(sums) == rows[party], "it is of other rows than its share")
                    total.add(sums)
            if len(self._roster.nodes) < len(rows):
                return None
            solver.step(total.export())
            self._say(f"Refined: round {request.asked.number} of {rounds}.")
        return solver
