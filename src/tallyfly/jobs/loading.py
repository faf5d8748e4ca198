"""Opens any of tallyfly's files."""

from typing import TYPE_CHECKING

from tallyfly.base import container, files
from tallyfly.model.making import opened_model
from tallyfly.model.model import Model
from tallyfly.plans.plan import Plan
from tallyfly.sharing.share import Share

if TYPE_CHECKING:
    from tallyfly.tables.surveys import Survey


def open_any(source: files.Source) -> "Plan | Survey | Share | Model":
    data = container.read(source)
    with files.blame(files.name_of(source)):
        if container.is_json(data):
            return Plan.from_bytes(data)
        opened = container.unwrap(data)
        if opened.kind == "share":
            return Share.from_container(opened, source)
        if opened.kind == "survey":
            from tallyfly.tables.surveys import Survey  # it imports Arrow

            return Survey.from_container(opened)
        return opened_model(opened)
