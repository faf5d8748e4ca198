"""The report as one page, which has no script and fetches nothing."""

import json
import os
from typing import Any

import jinja2

from tallyfly.base import files
from tallyfly.base.text import printable
from tallyfly.judging import wording
from tallyfly.reporting import Facts, charts, words


def _shown(value: Any) -> Any:
    """Control characters in someone's text could reorder the line around it."""
    return value if hasattr(value, "__html__") or not isinstance(value, str) else printable(value)


def page_of(facts: Facts) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(charts=charts, wording=wording, counted=words.counted)
    return environment.get_template("page.html").render(facts)


def save(facts: Facts, path: files.Path) -> None:
    """As JSON, if the name says so. Unless it is private, only its owner can read it."""
    is_json = os.fspath(path).lower().endswith(".json")
    text = json.dumps(facts, indent=1, allow_nan=False) if is_json else page_of(facts)
    files.write(path, f"{text}\n".encode(), public=facts["private"])
