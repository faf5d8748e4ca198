"""Options that several commands take. Nothing slow is imported here."""

import functools
from collections.abc import Callable
from enum import StrEnum
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tallyfly.tables.formats.options import Reading


class Family(StrEnum):
    wisard = "wisard"
    fly = "fly"
    additive = "additive"
    novelty = "novelty"


Data = Annotated[Path, Argument(metavar="DATA", help="A CSV, Parquet, xlsx, SPSS, Stata or SAS file.")]
Tables = Annotated[
    list[Path], Argument(metavar="DATA...", help="A CSV, Parquet, xlsx or other table; or several, a folder or a glob.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Work on this Dask scheduler's workers.")]
PlanFile = Annotated[Path, Argument(metavar="PLAN", help="The plan that the parties agreed on.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model from fit or merge.")]
Output = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")]
Label = Annotated[str | None, Option(metavar="COL", help="The column that holds the classes.")]
Model = Annotated[Family, Option(help="A kind of classifier, or a novelty detector, which needs no label.")]
Assignments = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="An estimator's parameter.")]
Ignore = Annotated[list[str] | None, Option(metavar="COL", help="Leave this column out.")]
Keep = Annotated[list[str] | None, Option(metavar="COL", help="Use this column though it looks like an identifier.")]
Category = Annotated[list[str] | None, Option(metavar="COL", help="Take this column's numbers as categories.")]
AllowUnknown = Annotated[
    list[str] | None, Option(metavar="COL", help="Accept that most of this column's values are unknown to the plan.")
]
Fraction = Annotated[float | None, Option("--holdout", metavar="F", help="The fraction of rows kept back, by hash.")]
Person = Annotated[str | None, Option(metavar="COL", help="The column that says whose each row is.")]
Whose = Annotated[str | None, Option(metavar="NAME", help="Whose table it is; --holdout is checked against its own.")]
Positive = Annotated[str | None, Option(metavar="CLASS", help="Of two classes, the one that is the event.")]
Delta = Annotated[float, Option(metavar="D", help="The δ of (ε, δ)-privacy.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Folder = Annotated[Path, Option("--folder", metavar="DIR", help="The folder that all sides can reach.")]
Once = Annotated[bool, Option("--once", help="Do what can be done now, and exit without waiting.")]
Timeout = Annotated[float | None, Option(min=0, metavar="SECONDS", help="The longest wait for the others.")]
Calibrate = Annotated[Path | None, Option(metavar="DATA", help="Ordinary rows, to set a novelty threshold on.")]

Command = Callable[..., None]


def option(name: str, annotation: Any, default: Any = None) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def gathers(name: str, record: Callable[..., Any], options: list[Parameter]) -> Callable[[Command], Command]:
    """Shows these options in place of a command's keyword parameter `name`, which gets them as one `record`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            given = {each.name: arguments.pop(each.name) for each in options}
            command(**{name: record(**given)}, **arguments)

        parameters = []
        for own in signature(command).parameters.values():
            parameters += options if own.name == name else [own]
        run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


_READING = [
    option(name, Annotated[kind | None, Option(metavar=metavar, help=text)])
    for name, kind, metavar, text in (
        ("encoding", str, "NAME", "The text's encoding, if not UTF-8: cp1252, utf-16, ..."),
        ("separator", str, "CHAR", "What separates fields, if not one of , ; | or tab."),
        ("sheet", str, "NAME", "The workbook's sheet, by name or by number from 1."),
        ("decimal", str, "MARK", "The decimal mark (. or ,) of numbers such as 3,750."),
        ("date_order", str, "dmy|mdy", "The order in dates such as 01/02/2024."),
        ("missing", list[str], "TEXT", "One more text that stands for no value."),
    )
]
reads_tables = gathers("reading", Reading, _READING)
