"""Opens any of tallyfly's files."""

from typing import TYPE_CHECKING

from tallyfly.base import container, files
from tallyfly.model.making import opened_model
from tallyfly.model.model import Model
from tallyfly.plans import public_key
from tallyfly.plans.plan import Plan
from tallyfly.plans.public_key import PublicKey
from tallyfly.sharing.key import KeyFile
from tallyfly.sharing.sealing import envelopes
from tallyfly.sharing.sealing.envelopes import Envelopes
from tallyfly.sharing.sealing.opening import SENT_KINDS, Sent, sent_in

if TYPE_CHECKING:
    from tallyfly.tables.surveys import Survey

_START = 64  # bytes, within which a JSON file says what it is


def open_any(source: files.Source) -> "Plan | Survey | Sent | Envelopes | Model | PublicKey | KeyFile":
    data = container.read(source)
    with files.blame(files.name_of(source)):
        if data.startswith(files.SECRET_KEY):
            return KeyFile.of(data)
        if container.is_json(data) and f'"format": "{public_key.FORMAT}"'.encode() in data[:_START]:
            return public_key.public_key_in(data)
        if container.is_json(data):
            return Plan.from_bytes(data)
        opened = container.unwrap(data)
        if opened.kind in SENT_KINDS:
            return sent_in(opened, source)
        if opened.kind == envelopes.KIND:
            return envelopes.envelopes_in(opened, files.name_of(source, unnamed=""))
        if opened.kind == "survey":
            from tallyfly.tables.surveys import Survey  # it imports Arrow

            return Survey.from_container(opened)
        return opened_model(opened)
