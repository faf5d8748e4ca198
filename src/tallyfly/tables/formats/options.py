"""The options that settle what a table leaves ambiguous."""

from dataclasses import dataclass

from tallyfly.errors import InvalidValueError


@dataclass(frozen=True)
class Reading:
    encoding: str | None = None  # UTF-8 unless given
    separator: str | None = None
    sheet: str | int | None = None  # a name, or a number from 1
    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()  # more texts that stand for no value
    infer: bool = True  # whether some rows may show how to read others, which a private share cannot allow
    ahead: bool = True  # whether a file is parsed on other threads while its rows are in use

    def __post_init__(self) -> None:
        spelled = {"tab": "\t", "\\t": "\t", "comma": ",", "point": ".", "dot": "."}
        for name in ("separator", "decimal"):
            object.__setattr__(self, name, spelled.get(getattr(self, name), getattr(self, name)))
        codes = (self.missing,) if isinstance(self.missing, str | int | float) else self.missing or ()
        object.__setattr__(self, "missing", tuple(map(str, codes)))
        if self.decimal not in (None, ".", ","):
            raise InvalidValueError(f"`decimal=` must be '.' or ',' and not {self.decimal!r}")
        if self.date_order not in (None, "dmy", "mdy"):
            raise InvalidValueError(f"`date_order=` must be 'dmy' or 'mdy', not {self.date_order!r}")
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise InvalidValueError(f"`separator=` must be one character such as ; or the word tab, not {mark!r}")
