"""The kernels that read regular CSV, against Python and against the reading that they stand in for."""

import csv
import io
import warnings

import numpy as np
import pytest

import tallyfly as tf
from tallyfly.errors import TallyflyError
from tallyfly.tables.formats import delimited
from tallyfly.tables.formats.regular_lines import RegularLines


def number_in(text, point="."):
    """None if the kernel declines it."""
    numbers, _ = RegularLines.of(f"{text}\n".encode(), ";", 1).read({0: point})
    return numbers[0][0] if numbers else None


def test_numbers_are_rounded_as_python_rounds_them():
    rng = np.random.default_rng(0)
    values = (rng.uniform(-10, 10, 3000) * 10.0 ** rng.integers(-3, 12, 3000)).tolist()
    values = [value for value in values if abs(value) > 1e-4]
    texts = [*map(repr, values), *(f"{value:.3f}" for value in values), *(f"{value:.17E}" for value in values)]
    numbers, _ = RegularLines.of("\n".join([*texts, ""]).encode(), ",", 1).read({0: "."})
    assert numbers[0].tolist() == list(map(float, texts))


def test_a_tie_is_rounded_right_or_declined():
    for text in ("9007199254740993", "9007199254740995", "4503599627370496.5", "2251799813685248.25", "1e23"):
        assert number_in(text) in (None, float(text))


@pytest.mark.parametrize(
    "text", ["-", "1e", "1e+", "--1", "1.2.3", "1,5", "1 2", "inf", "1e999", "9" * 19, "NA\0", "x"]
)
def test_what_is_not_plain_is_declined(text):
    assert number_in(text) is None


def test_only_the_given_decimal_mark_is_taken():
    assert [number_in("1,5", ","), number_in("1.5", ","), number_in("1.5", None)] == [1.5, None, None]


def test_any_lines_are_cut_as_python_cuts_them_or_declined():
    rng = np.random.default_rng(0)
    fields = ["", "a", "é", '""', '"a,b"', "long" * 9, "long" * 9 + "er", '"a"', 'a"', '"a""b"', '"a\nb"', "a,", '"a"b']
    n_regular = 0
    for _ in range(600):
        rows = rng.choice(fields, (8, 3), p=[0.12] * 8 + [0.008] * 5)
        lines = "".join(",".join(row) + "\n" for row in rows)
        if (regular := RegularLines.of(lines.encode(), ",", 3)) is not None:
            n_regular += 1
            expected = list(map(list, zip(*csv.reader(io.StringIO(lines), strict=True), strict=True)))
            assert [array.to_pylist() for array in regular] == expected
            for array, column in zip(regular.read({})[1], expected, strict=True):
                assert array.to_pylist() == column and array.dictionary.to_pylist() == list(dict.fromkeys(column))
    assert 100 < n_regular < 500


def outcome(work):
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        try:
            return work(), [str(note.message) for note in notes]
        except TallyflyError as error:
            return str(error)


ODD_FIELDS = [
    "",
    "NA",
    ".",
    " 7",
    "7 ",
    "-0",
    "+3",
    "5.",
    ".5",
    "1e3",
    "1,234",
    "1.234",
    "12%",
    "<5",
    "x",
    "-999",
    '"4"',
]
ODD_LINES = ["", "||", " | |", '""|""|""', "NA|NA|NA", "1|2", "1|east|a||", "3|Total|", '1|"east|a', "|é|a"]


@pytest.mark.parametrize("separator, point", [(",", "."), (";", ","), ("\t", ".")])
@pytest.mark.parametrize("reading", [{}, {"infer": False}, {"missing": "-999"}])
def test_a_table_reads_as_it_does_without_the_kernels(tmp_path, monkeypatch, separator, point, reading):
    monkeypatch.setattr(delimited, "PIECE_CHARACTERS", 1500)
    columns = {"mass": {"bounds": [0, 100]}, "site": {"categories": ["east", "west"]}}
    plan = tf.make_plan(tf.WiSARDClassifier(), schema={"label": "kind", "classes": ["a", "b"], "columns": columns})
    usual = [f"{i / 4}|{('east', 'west')[i % 2]}|{'ab'[i % 3 > 0]}".replace(".", point) for i in range(500)]
    path = tmp_path / "t.csv"

    def outcomes():
        rows = outcome(lambda: [array.tobytes() for array in tf.read_table(path, plan, **reading)])
        return rows, outcome(lambda: tf.survey(path, label="kind", **reading).to_bytes())

    for odd in [*(f"{field}|east|a" for field in ODD_FIELDS), *ODD_LINES]:
        path.write_text("\n".join(["mass|site|kind", *usual, odd, ""]).replace("|", separator), "utf-8")
        quickly = outcomes()
        with monkeypatch.context() as without:
            without.setattr(RegularLines, "of", lambda *_: None)
            assert quickly == outcomes(), odd
