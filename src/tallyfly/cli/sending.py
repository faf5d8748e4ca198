"""The options with which a party sends a share or a score file."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tallyfly.errors import require

if TYPE_CHECKING:
    from tallyfly.sharing.release import Sender

Epsilon = Annotated[float | None, Option(metavar="E", help="Add noise for ε-differential privacy.")]
NoPrivacy = Annotated[bool, Option("--no-privacy", help="Send exact counts.")]
RowsPerPerson = Annotated[
    int | None, Option(metavar="N", help="Count only each --person's first N rows, and protect the person.")
]
ProtectRows = Annotated[
    bool, Option("--protect-rows", help="Protect each row, and not each person, though people have several.")
]
Budget = Annotated[float | None, Option(metavar="E", help="The total ε that this party may ever spend.")]
LedgerFile = Annotated[Path | None, Option(metavar="FILE", help="Where spending is recorded.")]
Experiment = Annotated[bool, Option("--experiment", help="Keep no ledger: the rows are not real people's.")]
Version = Annotated[int, Option(metavar="N", help="A higher version replaces this party's earlier file.")]
Trust = Annotated[
    list[Path] | None, Option(metavar="FILE", help="The public key of a keyholder that this party trusts.")
]
KeyFile = Annotated[Path | None, Option("--key", metavar="FILE", help="This party's secret key, to sign.")]


@dataclass(frozen=True, kw_only=True)
class Sending:
    epsilon: float | None = None
    delta: float = 0.0
    no_privacy: bool = False
    rows_per_person: int | None = None
    protect_rows: bool = False
    budget: float | None = None
    ledger: Path | None = None
    experiment: bool = False
    version: int = 0
    trust: list[Path] | None = None
    key_file: Path | None = None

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


def say_spent(sender: "Sender") -> None:
    from tallyfly.cli.talk import say

    if sender.ledger and sender.privacy:
        epsilon, delta = sender.ledger.spent(sender.party)
        say(f"In all, {sender.party} has spent ε = {epsilon:g}, δ = {delta:g}; the ledger is {sender.ledger.path}.")
