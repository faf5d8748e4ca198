"""Gives a public docstring its numpydoc "Parameters" section, so that each parameter is described once."""

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from tallyfly.base.glossary import GLOSSARY, Meaning

Documented = TypeVar("Documented", bound=Callable[..., Any])
_SECTION = re.compile(r"^\w[\w ]*\n-{3,}$", re.MULTILINE)
_WIDTH = 100


def documented(**own: str) -> Callable[[Documented], Documented]:
    """`own` names the glossary's entry for a parameter, where that is not the parameter's name."""

    def document(target: Documented) -> Documented:
        entries = [
            _entry(parameter, GLOSSARY[own.get(parameter.name, parameter.name)]) for parameter in parameters_of(target)
        ]
        text = inspect.cleandoc(target.__doc__ or "")
        first_section = _SECTION.search(text)
        at = first_section.start() if first_section else len(text)
        section = "\n".join(["Parameters", "----------", *entries])
        target.__doc__ = "\n\n".join(filter(None, [text[:at].rstrip(), section, text[at:]])) + "\n"
        return target

    return document


def parameters_of(target: Callable[..., Any]) -> list[inspect.Parameter]:
    return [each for each in inspect.signature(target).parameters.values() if each.name not in ("self", "cls")]


def _entry(parameter: inspect.Parameter, meaning: Meaning) -> str:
    name = f"**{parameter.name}" if parameter.kind is parameter.VAR_KEYWORD else parameter.name
    heading = f"{name} : {meaning.type}"
    if parameter.default is not parameter.empty and parameter.default is not object:
        heading += f", default={parameter.default!r}"
    return "\n".join([heading, *textwrap.wrap(meaning.text, _WIDTH, initial_indent="    ", subsequent_indent="    ")])
