"""Checks plain values against annotated types: callers' parameters, settings, and the JSON in other parties' files.

Records are frozen dataclasses. Nothing is coerced but a list to a tuple, a whole number to a float, and what a field
marks as `Written` another way.
"""

import dataclasses
import difflib
import hashlib
import json
import math
import re
import reprlib
import sys
import tomllib
import types
from collections.abc import Callable, Collection
from functools import cache, partial
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from tallyfly.errors import InvalidValueError

Value = TypeVar("Value")
Check = Callable[[Any], Any]

_TYPE_NAMES = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    dict: "a table",
    list: "a list",
    types.NoneType: "left out",
}


class MismatchError(InvalidValueError):
    """A value that its type does not allow. Each record that holds the value adds a step to its `path`."""

    path = ""

    @property
    def problem(self) -> str:
        return self.args[0]

    def __str__(self) -> str:
        return f"{self.path.lstrip('.') or 'the content'} {self.problem}"


class _WrongTypeError(MismatchError):
    """Worded only when it is shown, since a union tries each of its kinds and most fail."""

    def __init__(self, wanted: list[str], value: Any) -> None:
        super().__init__(wanted, value)
        self.wanted = wanted
        self.value = value

    @property
    def problem(self) -> str:
        return f"must be {' or '.join(dict.fromkeys(self.wanted))}, not {reprlib.repr(self.value)}"


@dataclasses.dataclass(frozen=True)
class Within:
    """Limits on a number, or on the length of a string or tuple."""

    least: float = -math.inf
    most: float = math.inf
    above: float = -math.inf
    below: float = math.inf
    pattern: str | None = None

    def checked(self, value: Any) -> Any:
        is_number = isinstance(value, int | float)
        size = value if is_number else len(value)
        if limit := self._broken_limit(size):
            verb = "be" if is_number else "have a length of"
            raise MismatchError(f"must {verb} {limit}, not {reprlib.repr(size)}")
        if self.pattern is not None and re.fullmatch(self.pattern, value) is None:
            raise MismatchError(f"must match {self.pattern}, not {reprlib.repr(value)}")
        return value

    def _broken_limit(self, size: float) -> str | None:
        if size < self.least:
            return f"at least {self.least:,}"
        if size > self.most:
            return f"at most {self.most:,}"
        if size <= self.above:
            return f"above {self.above:,}"
        if size >= self.below:
            return f"below {self.below:,}"
        return None


@dataclasses.dataclass(frozen=True)
class Written:
    """Marks a field that a person writes as a `kind`, from which `convert` makes its value."""

    kind: Any
    convert: Callable[[Any], Any]


def conform(value: Any, kind: Any) -> Any:
    return _check_of(kind)(value)


def decode(text: bytes, kind: type[Value]) -> Value:
    return conform(parse(text), kind)


def parse(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise MismatchError(f"is not valid JSON: {error}") from None


def format_of(text: bytes) -> object:
    """What a JSON document says that it is; None for anything else."""
    try:
        document = parse(text)
    except MismatchError:
        return None
    return document.get("format") if isinstance(document, dict) else None


def parse_toml(text: bytes) -> dict[str, Any]:
    """Plain values, for `conform`. Some editors start a file with a byte order mark."""
    try:
        return tomllib.loads(text.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise MismatchError(f"is not TOML in UTF-8: {error}") from None


def encode(value: Any, **options: Any) -> bytes:
    return json.dumps(value, default=_written, allow_nan=False, **options).encode()


def fields_of(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names_of(type(record))}


def names_of(record: Any) -> tuple[str, ...]:
    return tuple(record.__dataclass_fields__)


def _written(record: Any) -> dict[str, Any]:
    """Defaults are left out, so that a field added later changes no digest. That makes them part of the formats."""
    return {
        field.name: getattr(record, field.name)
        for field in dataclasses.fields(record)
        if field.name == "kind" or getattr(record, field.name) != _default(field)
    }


def _default(field: dataclasses.Field[Any]) -> Any:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def digest(value: Any) -> str:
    return hashlib.sha256(encode(value, sort_keys=True)).hexdigest()


def _check_of(kind: Any) -> Check:
    return _check_for(kind, repr(kind))


@cache
def _check_for(kind: Any, _spelling: str) -> Check:
    """The spelling is part of the key because unions compare equal whatever their order."""
    origin = get_origin(kind)
    parts = get_args(kind)
    if kind is Any:
        return lambda value: value
    if kind is float:
        return _finite_float
    if origin is Annotated:
        return _annotated(*parts)
    if origin is Literal:
        return partial(_one_of, parts)
    if origin in (Union, types.UnionType):
        return _any_of(parts)
    if origin in (tuple, list):
        return _sequence_of(origin, parts)
    if origin is dict:
        return _dict_of(*parts)
    if dataclasses.is_dataclass(kind):
        return _record_of(kind)
    return lambda value: _typed(value, kind)


def _typed(value: Any, kind: Any, *others: type) -> Any:
    if type(value) is kind or type(value) in others:
        return value
    raise _WrongTypeError([_TYPE_NAMES.get(kind) or f"a {kind.__name__}"], value)


def _finite_float(value: Any) -> float:
    if not abs(_typed(value, float, int)) <= sys.float_info.max:
        raise MismatchError("must be finite")
    return float(value)


def _one_of(choices: tuple[str, ...], value: Any) -> str:
    if isinstance(value, str) and value in choices:
        return value
    raise _WrongTypeError(list(map(repr, choices)), value)


def _at(step: str, check: Check, value: Any) -> Any:
    try:
        return check(value)
    except MismatchError as error:
        error.path = step + error.path
        raise


def _annotated(kind: Any, mark: Within | Written) -> Check:
    if isinstance(mark, Written):
        check_written = _check_of(mark.kind)
        return lambda value: mark.convert(check_written(value))
    check = _check_of(kind)
    return lambda value: mark.checked(check(value))


def _any_of(kinds: tuple[Any, ...]) -> Check:
    checks = [_check_of(kind) for kind in sorted(kinds, key=lambda kind: kind is float)]  # an integer stays one

    def check(value: Any) -> Any:
        errors: list[MismatchError] = []
        for each in checks:
            try:
                checked = each(value)
            except MismatchError as error:
                errors.append(error)
            else:
                errors.clear()  # their tracebacks lead back to this list, and would keep every caller's arrays alive
                return checked
        raise _closest(errors)

    return check


def _closest(errors: list[MismatchError]) -> MismatchError:
    """The error of the kind that the value came closest to being. If it is of none of their types, all are named."""
    closest = min(errors, key=_distance)
    if isinstance(closest, _WrongTypeError):
        alike = [error for error in errors if isinstance(error, _WrongTypeError) and error.path == closest.path]
        closest.wanted = [name for error in alike for name in error.wanted]
    return closest


def _distance(error: MismatchError) -> tuple[bool, int, bool]:
    is_another_record = error.path == ".kind"
    depth = len(error.path)
    return is_another_record, -depth, isinstance(error, _WrongTypeError)


def _sequence_of(container: type, kinds: tuple[Any, ...]) -> Check:
    checks = [_check_of(kind) for kind in kinds if kind is not ...]

    def check(value: Any) -> Any:
        _typed(value, list, tuple)
        if kinds == (float, ...) and set(map(type, value)) == {float} and math.isfinite(sum(value)):
            return tuple(value)  # a wide plan has millions
        if container is list or kinds[-1] is ...:
            return _each_item(container, checks[0], value)
        if len(value) != len(checks):
            raise MismatchError(f"must have {len(checks)} items, not {len(value):,}")
        return tuple(each(item) for each, item in zip(checks, value, strict=True))

    return check


def _each_item(container: type, check: Check, items: Any) -> Any:
    checked: list[Any] = []
    try:
        for item in items:
            checked.append(check(item))
    except MismatchError as error:
        error.path = f"[{len(checked)}]{error.path}"
        raise
    return container(checked)


def _dict_of(key_kind: Any, item_kind: Any) -> Check:
    check_key = _check_of(key_kind)
    check_item = _check_of(item_kind)

    def check(value: Any) -> Any:
        _typed(value, dict)
        return {check_key(key): _at(f"[{key!r:.40}]", check_item, item) for key, item in value.items()}

    return check


def _record_of(record: Any) -> Check:
    kinds = get_type_hints(record, include_extras=True)
    fields = dataclasses.fields(record)
    checks = {field.name: _check_of(kinds[field.name]) for field in fields}
    required = [field.name for field in fields if _default(field) is dataclasses.MISSING]

    def check(value: Any) -> Any:
        _typed(value, dict)
        if "kind" in checks and "kind" in value:  # it tells records apart
            _at(".kind", checks["kind"], value["kind"])
        _require_names(value, checks, required)
        given = {name: _at(f".{name}", each, value[name]) for name, each in checks.items() if name in value}
        return record(**given)

    return check


def _require_names(given: Collection[str], known: Collection[str], required: list[str]) -> None:
    """An unknown name comes first, since a misspelling explains whatever follows from it."""
    for name in given:
        if name not in known:
            alike = difflib.get_close_matches(str(name)[:60], known, n=1)
            hint = f" (did you mean {alike[0]!r}?)" if alike else ""
            raise MismatchError(f"has the unknown field {name!r:.60}{hint}")
    for name in required:
        if name not in given:
            raise MismatchError(f"lacks the field {name!r}")
