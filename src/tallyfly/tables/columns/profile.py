"""What is known of a column before its kind is: counts that add up across pieces and parties."""

import re
import time
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tallyfly.base.matching import MISSING, canonical, tidy
from tallyfly.errors import InvalidValueError
from tallyfly.rows.column import MAX_CATEGORIES, USUAL_CATEGORIES, date_text
from tallyfly.tables.columns.by_class import ByClass, RowLabels
from tallyfly.tables.columns.dates import date_readings, parse_date
from tallyfly.tables.columns.faults import Ambiguous, Unreadable
from tallyfly.tables.columns.fields import Fields
from tallyfly.tables.columns.histogram import Histogram
from tallyfly.tables.columns.numbers import parse_result
from tallyfly.tables.columns.policy import STRICT
from tallyfly.tables.columns.reader import refuse_mixed_percentages

_WITH_UNIT = re.compile(r"[+-]?\d+([.,]\d+)?( [^\d\s]{1,6}|[a-zµ°]{1,3}|°[CF])")


@dataclass
class Profile:
    name: str
    kept: bool = False  # even if it looks like an identifier
    categorical: bool = False  # even if it holds numbers
    left_out: str = ""  # why, if that is settled; nothing else is then known of the column
    n_text: int = 0  # values that are neither numbers nor dates
    n_with_units: int = 0
    whole: bool = True  # whether every number is an integer
    texts: Counter[str] | None = field(default_factory=Counter)  # every value, unless there are too many
    numbers: Histogram = field(default_factory=Histogram)
    dates: Histogram = field(default_factory=Histogram)
    numbers_by_class: ByClass = field(default_factory=ByClass)
    dates_by_class: ByClass = field(default_factory=ByClass)
    texts_by_class: ByClass = field(default_factory=ByClass)  # of those in `n_text`, while there are `texts`
    # The rest are for messages to the party itself, and never in a file.
    first_text: str = ""  # where the first of `n_text` is
    n_na: int = 0  # rows that say NA
    future_date: str = ""  # where a year of two digits first falls after today

    @property
    def n_present(self) -> int:
        return self.n_text + self.numbers.n + self.dates.n

    @property
    def most_texts(self) -> int:
        return MAX_CATEGORIES if self.kept else USUAL_CATEGORIES

    @property
    def needs_texts(self) -> bool:
        """Once it does not, it never will."""
        return self.categorical or self.texts is not None

    def read(self, fields: Fields, labels: RowLabels | None = None) -> None:
        """With `labels`, it also counts by class."""
        if self.texts is not None:
            if fields.n_distinct <= 4 * self.most_texts:
                self._add_texts(count_texts(fields, self.most_texts))
                self.n_na += count_na(fields)
            else:
                self._add_texts(None)
        if self.categorical or fields.values.type == "bool":
            self.n_text += sum(count_texts(fields).values())
            self._add_texts_by_class(fields, np.ones(fields.n_distinct, bool), labels)
        elif (numbers := fields.plain_numbers()) is not None:
            self._add_numbers(numbers, None)
            self._add_values_by_class(numbers, None, labels)
        elif (dates := fields.plain_dates()) is not None:
            self.dates = self.dates.including(dates)
            self._add_values_by_class(None, dates, labels)
        else:
            self._read_one_by_one(fields, labels)

    def _add_texts(self, texts: Counter[str] | None) -> None:
        union = None if self.texts is None or texts is None else self.texts + texts
        self.texts = union if union is not None and len(union) <= self.most_texts else None
        if self.texts is None:
            self.texts_by_class = ByClass()

    def _add_texts_by_class(self, fields: Fields, is_text: np.ndarray, labels: RowLabels | None) -> None:
        if labels and self.texts is not None:
            texts = {position: canonical(fields.texts[position]) for position in np.flatnonzero(is_text).tolist()}
            present = {position: text for position, text in texts.items() if text not in MISSING}
            self.texts_by_class += ByClass.of_texts(present, fields.positions, labels)

    def _add_values_by_class(
        self, numbers: np.ndarray | None, dates: np.ndarray | None, labels: RowLabels | None
    ) -> None:
        if labels and numbers is not None:
            self.numbers_by_class += ByClass.of_values(numbers, labels, self.numbers)
        if labels and dates is not None:
            self.dates_by_class += ByClass.of_values(dates, labels, self.dates)

    def _add_numbers(self, values: np.ndarray, counts: np.ndarray | None) -> None:
        self.numbers = self.numbers.including(values, counts)
        self.whole = self.whole and not (np.floor(values) < values).any()

    def _read_one_by_one(self, fields: Fields, labels: RowLabels | None) -> None:
        numbers = np.full(fields.n_distinct, np.nan)
        dates = np.full(fields.n_distinct, np.nan)
        readings = (parse_result, fields.decimal, numbers), (parse_date, fields.date_order, dates)
        n_text = 0
        n_present = 0
        doubt = None
        for position, (text, count) in enumerate(zip(map(tidy, fields.texts), fields.counts.tolist(), strict=True)):
            if text in MISSING:
                continue
            n_present += count
            for parse, convention, values in readings:
                try:
                    values[position] = parse(text, convention)
                    break
                except Ambiguous as fault:
                    doubt = doubt or fields.refusal(position, fault)
                    self.n_text += count
                    break
                except Unreadable:
                    continue
            else:
                n_text += count
                if _WITH_UNIT.fullmatch(text):
                    self.n_with_units += count
                self.first_text = self.first_text or str(fields.refusal(position, ""))
        if 2 * n_text < n_present:  # in a column of text, what a stray number means does not matter
            if doubt:
                raise doubt
            refuse_mixed_percentages(fields, numbers, STRICT)
            self.future_date = self.future_date or _short_year_in_future(fields, dates)
        self.n_text += n_text
        self._add_numbers(numbers, fields.counts)
        self.dates = self.dates.including(dates, fields.counts)
        if labels:
            self._add_values_by_class(numbers[fields.positions], dates[fields.positions], labels)
            self._add_texts_by_class(fields, np.isnan(numbers) & np.isnan(dates), labels)

    def absorb(self, other: "Profile") -> None:
        self.name = min(self.name, other.name)
        self.kept |= other.kept
        self.categorical |= other.categorical
        self.left_out = max(self.left_out, other.left_out)
        self.n_text += other.n_text
        self.n_with_units += other.n_with_units
        self.whole &= other.whole
        self.numbers += other.numbers
        self.dates += other.dates
        self.numbers_by_class = (self.numbers_by_class + other.numbers_by_class).as_coarse_as(self.numbers)
        self.dates_by_class = (self.dates_by_class + other.dates_by_class).as_coarse_as(self.dates)
        self.texts_by_class += other.texts_by_class
        self._add_texts(other.texts)

    def forget_classes(self) -> None:
        self.numbers_by_class = self.dates_by_class = self.texts_by_class = ByClass()

    def refusal(self, fault: str) -> InvalidValueError:
        return InvalidValueError(f"column {self.name!r} {fault}")


class NumberProfile(Profile):
    """Of a column that is used as a number whatever it looks like, so that all that matters is whether it has one."""

    def read(self, fields: Fields, labels: RowLabels | None = None) -> None:
        numbers = None if fields.values.type == "bool" else fields.plain_numbers()
        if numbers is None:
            super().read(fields, labels)
        elif not self.numbers.n:
            first = np.isnan(numbers).argmin()
            self._add_numbers(numbers[first : first + 1], None)


def _short_year_in_future(fields: Fields, dates: np.ndarray) -> str:
    """A birth in 1930 that is written as 30 would pass for 2030."""
    today = time.time() / 86_400
    for position in np.flatnonzero(dates > today).tolist():
        if len(date_readings(tidy(fields.texts[position]), fields.date_order)) > 1:
            return str(fields.refusal(position, f"is taken for {date_text(dates[position])}"))
    return ""


def count_na(fields: Fields) -> int:
    return int(fields.counts[fields.texts.index("NA")]) if "NA" in fields.texts else 0


def count_texts(fields: Fields, most: int | None = None) -> Counter[str]:
    """How often each value occurs; missing ones are not counted. It stops once there are more than `most`."""
    counts: Counter[str] = Counter()
    for text, count in zip(map(canonical, fields.texts), fields.counts.tolist(), strict=True):
        if text not in MISSING:
            counts[text] += count
        if most and len(counts) > most:
            break
    return counts
