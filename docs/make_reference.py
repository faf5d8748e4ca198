"""Writes reference.md from the docstrings and the glossary: `python docs/make_reference.py`."""

import inspect
from functools import cached_property
from pathlib import Path

import tallyfly as tf
from tallyfly.base.docstrings import parameters_of
from tallyfly.base.glossary import SECTIONS

PAGE = Path(__file__).with_name("reference.md")
INTERNAL = "For tallyfly's own use."
OPENING = """\
# Python reference

<!-- Written by make_reference.py. Change the docstrings or base/glossary.py, then run it. -->

`import tallyfly as tf`. `help()` on any name gives the same text, with examples.

Every refusal is a `tf.TallyflyError`; bad values, files and merges are `ValueError`s too. A call that fails or is
interrupted leaves the model as it was. Doubts are `tf.TallyflyWarning`s. `"auto"` is
[settled when the plan is made](choosing.md#where-the-plan-comes-from). Sparse rows give the same plan and cells as
dense ones, and are made dense only a block at a time.
"""


def public_objects():
    return {name: getattr(tf, name) for name in tf.__all__}


def members(cls):
    """Its methods and properties that are ours, by the class that defines them."""
    for owner in cls.__mro__:
        if owner.__module__.startswith("tallyfly."):
            for name, member in vars(owner).items():
                is_sklearns = name.endswith("_request")
                is_callable = inspect.isroutine(member) or isinstance(member, property | cached_property)
                if is_callable and not name.startswith("_") and not is_sklearns:
                    yield owner, name, getattr(cls, name)


def prose(target):
    """The docstring above its first section, as one paragraph."""
    lines = inspect.getdoc(target).splitlines()
    end = next((at - 1 for at, line in enumerate(lines) if line.startswith("---")), len(lines))
    return " ".join(" ".join(lines[:end]).split())


def call(name, target):
    if not callable(target):
        return f"`{name}`"
    words = []
    for each in parameters_of(target):
        if each.kind is each.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        has_default = each.default is not each.empty and each.default is not object
        word = f"{each.name}={each.default!r}" if has_default else each.name
        words.append(f"**{word}" if each.kind is each.VAR_KEYWORD else word)
    return f"`{name}({', '.join(words)})`"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + "\n"


def class_section(name, cls, shown_by):
    is_built_by_callers = "\nParameters\n" in inspect.getdoc(cls)
    rows, inherited = [], {}
    for owner, member_name, member in members(cls):
        first = shown_by.setdefault((owner, member_name), name)
        if prose(member).startswith(INTERNAL):
            continue
        if first == name:
            rows.append([call(member_name, member), prose(member)])
        else:
            inherited.setdefault(first, []).append(f"`{member_name}`")
    parts = [f"## {name}\n", *[call(name, cls) + "\n"] * is_built_by_callers, prose(cls) + "\n"]
    parts += [f"As for `{first}`: {', '.join(names)}.\n" for first, names in inherited.items()]
    return "\n".join(parts + [table(["member", "meaning"], rows)] * bool(rows))


def page():
    objects = public_objects()
    errors = {name: each for name, each in objects.items() if inspect.isclass(each) and issubclass(each, Exception)}
    classes = {name: each for name, each in objects.items() if inspect.isclass(each) and name not in errors}
    functions = [[call(name, each), prose(each)] for name, each in objects.items() if inspect.isfunction(each)]
    shown_by = {}
    parts = [OPENING, "## Functions\n", table(["function", "meaning"], functions)]
    with_most_first = sorted(classes.items(), key=lambda item: -len(list(members(item[1]))))
    parts += [class_section(name, cls, shown_by) for name, cls in with_most_first]
    parts.append("## Parameters\n")
    for title, meanings in SECTIONS.items():
        rows = [[f"`{meaning.name or key}`", meaning.type, meaning.text] for key, meaning in meanings.items()]
        parts += [f"### {title}\n", table(["name", "type", "meaning"], rows)]
    parts += ["## Errors\n", table(["class", "meaning"], [[f"`{name}`", prose(each)] for name, each in errors.items()])]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
