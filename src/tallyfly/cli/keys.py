"""`tallyfly keygen`, `envelopes` and `unseal`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from tallyfly.cli import options as o
from tallyfly.errors import InvalidValueError, require

if TYPE_CHECKING:
    from tallyfly.sharing.key import Key

_SEALED_FILES = Argument(metavar="FILE...", help="Sealed shares, or files of their envelopes.")
SealedFiles = Annotated[list[Path], _SEALED_FILES]


def keygen(
    name: Annotated[str, Argument(metavar="NAME", help="Its owner: a keyholder's name, or a party's.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The secret key; FILE.pub is the public.")],
    passphrase: Annotated[bool, Option("--passphrase", help="Ask for a passphrase to lock it with.")] = False,
    as_json: o.Json = False,
) -> None:
    """Make a key, with which a party signs or a keyholder opens sums."""
    from tallyfly.base import files
    from tallyfly.cli import talk
    from tallyfly.sharing.key import Key

    files.require_new(output)
    key = Key.generate(name)
    key.save(output, _passphrase(output, is_new=True) if passphrase else None)
    talk.say(f"Wrote {output}: the secret key of {name}. Show it to no one.")
    talk.say(f"Wrote {output}.ledger, of what it opens. Never restore that from a backup; make a new key instead.")
    talk.say(f"Wrote {output}.pub, to hand out. Whoever gets it should compare this fingerprint with you:")
    if as_json:
        return talk.show_json({"output": str(output), "name": name, "fingerprint": key.public.fingerprint})
    talk.show(key.public.fingerprint)


def envelopes(
    plan_file: o.PlanFile,
    shares: SealedFiles,
    output: o.Output,
    onto: Annotated[Path | None, Option(metavar="MODEL", help="Check that updates follow this model.")] = None,
    as_json: o.Json = False,
) -> None:
    """Check sealed shares, and gather the small part that keyholders need."""
    from tallyfly.cli import steps, talk
    from tallyfly.sharing.sealing.envelopes import Envelopes

    with talk.showing_notes():
        steps.check_output(output, [plan_file, *shares, onto])
        model = steps.open_file(onto, "model") if onto else None
        batch = Envelopes.of(steps.open_file(plan_file, "plan"), shares, model)
        steps.save(batch, output, f"the envelopes of {_shares(len(batch.origins), batch.list_digest)}", as_json)


def unseal(
    plan_file: o.PlanFile,
    key_file: Annotated[Path, Option("--key", metavar="FILE", help="This keyholder's secret key.")],
    shares: Annotated[list[Path] | None, _SEALED_FILES] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="The answer to write.")] = None,
    check: Annotated[bool, Option("--check", help="Open nothing; only say whether these shares would open.")] = False,
    ledger: Annotated[Path | None, Option(metavar="FILE", help="The key's ledger, if it has been moved.")] = None,
    folder: Annotated[Path | None, Option(metavar="DIR", help="Open each round of refinement in this folder.")] = None,
    once: o.Once = False,
    timeout: o.Timeout = None,
    as_json: o.Json = False,
) -> None:
    """As a keyholder, answer for one sum of sealed shares, with noise."""
    if folder:
        require(not (shares or output or check), "--folder takes the place of FILE..., -o and --check")
        return _unseal_rounds(plan_file, open_key(key_file, ledger), folder, once, timeout)
    if not shares:
        raise InvalidValueError("give the sealed shares as FILE..., or --folder DIR for rounds of refinement")
    require(not once and timeout is None, "--once and --timeout are for --folder")
    require(check or output, "an answer needs -o FILE; --check does not")
    from tallyfly.cli import steps, talk

    with talk.showing_notes():
        if output and not check:
            steps.check_output(output, [plan_file, key_file, *shares])
        unsealing = open_key(key_file, ledger).unsealing(steps.open_file(plan_file, "plan"), shares)
        which = _shares(len(unsealing), unsealing.list_digest)
        if output and not check:
            return steps.save(unsealing.answer(), output, f"the answer for {which}", as_json)
        unsealing.check()
        if as_json:
            return talk.show_json({"n_parties": len(unsealing), "list": unsealing.list_digest})
        talk.show(f"Nothing is opened. This key would answer for {which}; every keyholder must see that same list.")


def _unseal_rounds(plan_file: Path, key: "Key", folder: Path, once: bool, timeout: float | None) -> None:
    from tallyfly.cli import steps, talk
    from tallyfly.engines.folder.keyholder import Keyholder
    from tallyfly.engines.folder.place import Place

    with talk.showing_notes():
        Keyholder(Place(folder, talk.relay), steps.open_file(plan_file, "plan"), key).run(once, timeout)


def _shares(n_shares: int, list_digest: str) -> str:
    return f"{n_shares:,} sealed share(s), list {list_digest[:12]}"


def open_key(path: Path, ledger: Path | None = None) -> "Key":
    from tallyfly.base import files
    from tallyfly.sharing.key import Key, KeyFile

    data = files.read(path)
    with files.blame(str(path)):
        is_locked = KeyFile.of(data).has_passphrase
    return Key.load(path, _passphrase(path, is_new=False) if is_locked else None, ledger=ledger)


def _passphrase(path: Path, is_new: bool) -> str:
    """Never an argument, which other accounts and the shell's history would see."""
    from tallyfly.sharing.key import PASSPHRASE_VARIABLE

    if passphrase := os.environ.get(PASSPHRASE_VARIABLE):
        return passphrase
    require(
        sys.stdin and sys.stdin.isatty(), f"{path} needs a passphrase: use a terminal, or set {PASSPHRASE_VARIABLE}"
    )
    try:
        return str(typer.prompt(f"Passphrase for {path}", hide_input=True, confirmation_prompt=is_new, err=True))
    except typer.Abort:
        raise KeyboardInterrupt from None
