"""Checks plain values against annotated types: callers' parameters, and the JSON in other parties' files.

Records are frozen dataclasses. Nothing is coerced but a list to a tuple and a whole number to a float.
"""

import dataclasses
import hashlib
import json
import math
import re
import sys
import types
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from tallyfly.errors import InvalidValueError

Value = TypeVar("Value")
Check = Callable[[Any], Any]


class MismatchError(InvalidValueError):
    def __init__(self, problem: str, path: str = "") -> None:
        super().__init__(f"{path.lstrip('.') or 'the content'} {problem}")
        self.problem, self.path = problem, path


@dataclasses.dataclass(frozen=True)
class Within:
    """Limits on a number, or on the length of a string or tuple."""

    least: float = -math.inf
    most: float = math.inf
    above: float = -math.inf
    below: float = math.inf
    pattern: str | None = None

    def checked(self, value: Any) -> Any:
        size = value if isinstance(value, int | float) else len(value)
        fits = self.least <= size <= self.most and self.above < size < self.below
        matches = self.pattern is None or re.fullmatch(self.pattern, value) is not None
        return _given(fits and matches, value, "is out of range")


def conform(value: Any, kind: Any) -> Any:
    return _check_for(kind, repr(kind))(value)


def decode(text: bytes, kind: type[Value]) -> Value:
    return conform(parse(text), kind)


def parse(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise MismatchError(f"is not valid JSON: {error}") from None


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
    origin, parts = get_origin(kind), get_args(kind)
    if kind is Any:
        return lambda value: value
    if origin is Annotated:
        inner = _check_of(parts[0])
        return lambda value: parts[1].checked(inner(value))
    if origin is Literal:
        return lambda value: _given(isinstance(value, str) and value in parts, value, f"is not one of {parts}")
    if origin in (Union, types.UnionType):
        return _any_of(parts)
    if origin in (tuple, list):
        return _sequence_of(origin, parts)
    if origin is dict:
        key, item = map(_check_of, parts)
        return lambda value: {key(k): _at(f"[{k!r:.40}]", item, v) for k, v in _typed(value, dict).items()}
    if dataclasses.is_dataclass(kind):
        return _record_of(kind)
    return _finite_float if kind is float else lambda value: _typed(value, kind)


def _given(condition: bool, value: Any, problem: str) -> Any:
    if not condition:
        raise MismatchError(problem)
    return value


def _typed(value: Any, *kinds: Any) -> Any:
    return value if type(value) in kinds else _given(False, value, f"is not of type {kinds[0].__name__}")


def _finite_float(value: Any) -> float:
    return float(_given(abs(_typed(value, float, int)) <= sys.float_info.max, value, "is not finite"))


def _at(step: str, check: Check, value: Any) -> Any:
    try:
        return check(value)
    except MismatchError as error:
        raise MismatchError(error.problem, step + error.path) from None


def _any_of(kinds: tuple[Any, ...]) -> Check:
    checks = [_check_of(kind) for kind in sorted(kinds, key=lambda kind: kind is float)]  # an integer stays one

    def check(value: Any) -> Any:
        errors = []
        for each in checks:
            try:
                return each(value)
            except MismatchError as error:
                errors.append(error)
        raise min(errors, key=_distance)

    return check


def _distance(error: MismatchError) -> tuple[bool, int, bool]:
    """Least for the kind that the value came closest to being."""
    return error.path == ".kind", -len(error.path), error.problem.startswith("is not of type")


def _sequence_of(container: type, kinds: tuple[Any, ...]) -> Check:
    checks = [_check_of(kind) for kind in kinds if kind is not ...]

    def check(value: Any) -> Any:
        _typed(value, list, tuple)
        if kinds == (float, ...) and set(map(type, value)) == {float} and math.isfinite(sum(value)):
            return tuple(value)  # a wide plan has millions
        if container is list or kinds[-1] is ...:
            return container(map(checks[0], value))
        _given(len(value) == len(checks), value, f"does not have {len(checks)} items")
        return tuple(each(item) for each, item in zip(checks, value, strict=True))

    return check


def _record_of(record: Any) -> Check:
    kinds = get_type_hints(record, include_extras=True)
    fields = sorted(dataclasses.fields(record), key=lambda field: field.name != "kind")  # it tells records apart
    checks = {field.name: _check_of(kinds[field.name]) for field in fields}
    required = {f.name for f in fields if _default(f) is dataclasses.MISSING}

    def check(value: Any) -> Any:
        given = {
            name: _at(f".{name}", each, value[name]) for name, each in checks.items() if name in _typed(value, dict)
        }
        if odd := sorted(value.keys() - checks.keys()) or sorted(required - value.keys()):
            raise MismatchError(f"{'has the unknown' if odd[0] in value else 'lacks the'} field {odd[0]!r:.60}")
        return record(**given)

    return check
