"""Faults that are the same for every plan are for the operator to find before the node connects."""

from itertools import islice

import numpy as np
import pyarrow as pa

from tallyfly.base.matching import MISSING, TRUTH, label_matcher, listed, loose, tidy
from tallyfly.engines.flower.node_config import NodeConfig
from tallyfly.engines.flower.own_table import OwnTable
from tallyfly.errors import require
from tallyfly.sharing.sealing.opening import open_share
from tallyfly.tables.columns.dates import parse_date
from tallyfly.tables.columns.faults import Ambiguous, Unreadable
from tallyfly.tables.columns.fields import holds
from tallyfly.tables.columns.numbers import parse_number
from tallyfly.tables.columns.policy import LENIENT
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.table import Piece, Table
from tallyfly.tables.persons import PersonReader
from tallyfly.tables.repeats import RepeatsByColumn, require_one_row_each

_TEXTS_TRIED = 1000
_DOUBTFUL_PART = 0.1  # fewer are slips, which cost little


def require_ready(config: NodeConfig) -> None:
    if config.keyholder_key:
        config.keyholder().require_sound_ledger()
    if config.only_holds_a_key:
        return
    config.sender()  # opens its keys
    is_private = open_share(config.share).is_private if config.share else config.privacy
    require(
        is_private or config.no_privacy,
        "this node would send nothing: it needs a privacy budget, a private share or no_privacy = true",
    )
    require_usable_table(config)


def require_usable_table(config: NodeConfig) -> None:
    """Once it is connected, a private node may refuse nothing for its rows, and would spend its budget on none."""
    if not config.table:
        return
    table = OwnTable.of(config).inferring_nothing().open()
    table.read_by(LENIENT)
    _require_some_usable_row(config, table)
    if config.privacy:
        _require_settled_conventions(config, table)
    if config.privacy and not config.person and not config.protect_rows:
        _require_no_repeated_people(config, table)


def _require_settled_conventions(config: NodeConfig, table: Table) -> None:
    """A private node would read 4,123 as thousands and 01/02/2024 as missing, with no error."""
    used = table.find(config.columns) or range(len(table.names))
    for piece in islice(table.pieces(used), 1):
        for fields in piece.fields:
            if not pa.types.is_string(fields.array.type):
                continue
            is_doubtful = table.separator == ";" or holds(fields.array, b",")
            decimal = config.reading.decimal or (None if is_doubtful else ".")
            texts = fields.texts[:_TEXTS_TRIED]
            doubts = {at: doubt for at, text in enumerate(texts) if (doubt := _doubt(text, decimal, config.reading))}
            if len(doubts) > _DOUBTFUL_PART * len(texts):
                position, doubt = min(doubts.items())
                raise fields.refusal(position, f"{doubt}, under [reading]")


def _doubt(text: str, decimal: str | None, reading: Reading) -> str | None:
    for parse, convention in ((parse_number, decimal), (parse_date, reading.date_order)):
        try:
            parse(tidy(text), convention)
            return None
        except Ambiguous as doubt:
            return str(doubt)
        except Unreadable:
            continue
    return None


def _require_no_repeated_people(config: NodeConfig, table: Table) -> None:
    label_at = table.find([config.label]) if config.label else []
    require_one_row_each(RepeatsByColumn.of_table(table, label_at).plainest, table.title)


def _require_some_usable_row(config: NodeConfig, table: Table) -> None:
    aside = table.find(config.not_features)
    features = table.find(config.columns) or [at for at in range(len(table.names)) if at not in aside]
    persons = PersonReader(LENIENT)
    if config.person:
        persons.set_aside_doubtful(piece.fields[0] for piece in table.pieces(aside[-1:]))
    n_usable = sum(_n_usable(config, piece, len(features), persons) for piece in table.pieces(features + aside))
    needs = ["a value in its columns"]
    if config.label:
        needs.append(f"one of {listed(config.classes)} in {config.label!r}" if config.classes else "a label")
    if config.person:
        needs.append(f"a person in {config.person!r}, written in one way")
    require(
        n_usable, f"{table.title} has no row that party {config.party!r} could use: each needs {' and '.join(needs)}"
    )


def _n_usable(config: NodeConfig, piece: Piece, n_features: int, persons: PersonReader) -> int:
    usable = np.zeros(len(piece.fields[0]), bool)
    for fields in piece.fields[:n_features]:
        if usable.all():
            break
        usable |= np.array([tidy(text) not in MISSING for text in fields.texts])[fields.positions]
    if config.label:
        labels = piece.fields[n_features]
        usable &= np.array(_are_labels(config, labels.texts))[labels.positions]
    if config.person:
        usable &= persons.read(piece.fields[-1]) != ""
    return int(usable.sum())


def _are_labels(config: NodeConfig, texts: list[str]) -> list[bool]:
    if not config.classes:
        return [tidy(text) not in MISSING for text in texts]
    truths = {
        word: name for name in config.classes for word, truth in TRUTH.items() if loose(name) == str(truth).lower()
    }
    matcher = label_matcher(config.classes, truths)
    return [bool(matcher.candidates(text)) for text in texts]
