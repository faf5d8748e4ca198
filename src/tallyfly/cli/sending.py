"""The options with which a party sends a share or a score file."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tallyfly.cli import options as o
from tallyfly.errors import require

if TYPE_CHECKING:
    from tallyfly.sharing.release import Sender
    from tallyfly.tables.selection import Selection


@dataclass(frozen=True, kw_only=True)
class Sending:
    """Each field is an option of the commands that `sends` decorates."""

    epsilon: Annotated[float | None, Option(metavar="E", help="Add noise for ε-differential privacy.")] = None
    delta: o.Delta = 0.0
    no_privacy: Annotated[bool, Option("--no-privacy", help="Send exact counts.")] = False
    rows_per_person: Annotated[
        int | None, Option(metavar="N", help="Count only each --person's first N rows, and protect the person.")
    ] = None
    protect_rows: Annotated[
        bool, Option("--protect-rows", help="Protect each row, and not each person, though people have several.")
    ] = False
    budget: Annotated[float | None, Option(metavar="E", help="The total ε that this party may ever spend.")] = None
    ledger: Annotated[Path | None, Option(metavar="FILE", help="Where spending is recorded.")] = None
    experiment: Annotated[bool, Option("--experiment", help="Keep no ledger: the rows are not real people's.")] = False
    version: Annotated[int, Option(metavar="N", help="A higher version replaces this party's earlier file.")] = 0
    trust: Annotated[
        list[Path] | None, Option(metavar="FILE", help="The public key of a keyholder that this party trusts.")
    ] = None
    key_file: Annotated[Path | None, Option("--key", metavar="FILE", help="This party's secret key, to sign.")] = None

    def require_choice(self, what: str) -> None:
        has_chosen = (self.epsilon is None) == self.no_privacy
        require(has_chosen, f"give one of --epsilon E, for a private {what}, and --no-privacy, for exact counts")

    def require_consistent(self, person: str | None) -> None:
        require(
            person or self.rows_per_person is None,
            "--rows-per-person needs --person COL, the column that says whose each row is",
        )
        require(
            not (person and self.may_hide_people),
            "to protect each --person, say how many of their rows to count: --rows-per-person N",
        )
        require(
            not self.protect_rows or self.rows_per_person is None,
            "give one of --rows-per-person N, to protect people, and --protect-rows",
        )
        require(
            not (self.no_privacy and (self.delta or self.budget is not None)),
            "--delta and --budget are for a private share, not for --no-privacy",
        )
        require(not (self.experiment and self.ledger), "--experiment keeps no ledger; leave out --ledger")

    @property
    def may_hide_people(self) -> bool:
        """Whether rows are protected only because nothing was said of people."""
        return self.epsilon is not None and self.rows_per_person is None and not self.protect_rows

    @property
    def inputs(self) -> list[Path | None]:
        """The files that the output must not replace."""
        from tallyfly.sharing.ledger import Ledger

        return [Ledger(self.ledger).path, self.key_file, *(self.trust or ())]

    def selection(self, fraction: float | None, person: str | None, allow_unknown: list[str] | None) -> "Selection":
        """The rows to count."""
        from tallyfly.cli import steps

        return replace(steps.selection(fraction, person, allow_unknown), seek_people=self.may_hide_people)

    def sender(self, party: str, allow_noisy: bool = False, allow_outside: list[str] | None = None) -> "Sender":
        from tallyfly.cli import keys
        from tallyfly.sharing.ledger import Ledger
        from tallyfly.sharing.release import Sender

        return Sender.checked(
            party,
            self.epsilon,
            self.delta,
            self.version,
            ledger=False if self.experiment else Ledger(self.ledger),
            budget=self.budget,
            allow_noisy=allow_noisy,
            allow_outside=allow_outside,
            trust=self.trust,
            key=keys.open_key(self.key_file) if self.key_file else None,
        )

    def say_left_out(self, n_rows: int) -> None:
        from tallyfly.cli.talk import say

        if n_rows:
            say(f"{n_rows:,} rows are left out, beyond {self.rows_per_person} for their person.")


def sends(**changed: Any) -> Callable[[o.Command], o.Command]:
    """Gives a command the options of its `sending` parameter. `changed` has other annotations; None drops one."""
    options = [o.option(field.name, changed.get(field.name, field.type), field.default) for field in fields(Sending)]
    return o.gathers("sending", Sending, [each for each in options if each.annotation is not None])


def say_spent(sender: "Sender") -> None:
    from tallyfly.cli.talk import say

    if sender.ledger and sender.privacy:
        epsilon, delta = sender.ledger.spent(sender.party)
        say(f"In all, {sender.party} has spent ε = {epsilon:g}, δ = {delta:g}; the ledger is {sender.ledger.path}.")
