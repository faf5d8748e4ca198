"""The kernels that read regular CSV, against Python and against the reading that they stand in for."""

import csv
import io
import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest

import tallyfly as tf
from tallyfly.base.matching import MISSING
from tallyfly.errors import TallyflyError
from tallyfly.tables import sample
from tallyfly.tables.batches import Batches, gather
from tallyfly.tables.columns.choosing import Choices
from tallyfly.tables.columns.numbers import parse_result
from tallyfly.tables.columns.policy import LENIENT, STRICT
from tallyfly.tables.columns.profile import Profile
from tallyfly.tables.formats import delimited
from tallyfly.tables.formats.opening import open_table
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.regular_lines import RegularLines
from tallyfly.tables.selection import Selection


def number_in(text, point="."):
    """None if the kernel declines it."""
    numbers, _ = RegularLines.of(f"{text}\n".encode(), ";", 1).read({0: point})
    return numbers[0][0] if numbers else None


def test_numbers_are_rounded_as_python_rounds_them():
    rng = np.random.default_rng(0)
    values = (rng.uniform(-10, 10, 3000) * 10.0 ** rng.integers(-3, 12, 3000)).tolist()
    values = [value for value in values if abs(value) > 1e-4]
    short = [f"{rng.integers(-9999, 10**4) / 10**places:.{places}f}" for places in rng.integers(5, size=3000)]
    texts = [
        *short,
        ".5",
        "5.",
        "-0",
        "12345678",
        "1e5",
        *map(repr, values),
        *(f"{value:.3f}" for value in values),
        *(f"{value:.17E}" for value in values),
    ]
    numbers, _ = RegularLines.of("\n".join([*texts, ""]).encode(), ",", 1).read({0: "."})
    assert numbers[0].tolist() == list(map(float, texts))


def test_a_tie_is_rounded_right_or_declined():
    for text in ("9007199254740993", "9007199254740995", "4503599627370496.5", "2251799813685248.25", "1e23"):
        assert number_in(text) in (None, float(text))


@pytest.mark.parametrize(
    "text", ["-", "1e", "1e+", "--1", "1.2.3", "1,5", "1 2", "inf", "1e999", "9" * 19, "NA\0", "x", "1ä9", "1.ä", "-."]
)
def test_what_is_not_plain_is_declined(text):
    assert number_in(text) is None


def test_only_the_given_decimal_mark_is_taken():
    assert [number_in("1,5", ","), number_in("1.5", ","), number_in("1.5", None)] == [1.5, None, None]


def test_any_lines_are_cut_as_python_cuts_them_or_declined():
    rng = np.random.default_rng(0)
    fields = ["", "a", "é", '""', '"a,b"', "long" * 9, "long" * 9 + "er", '"a"', '"a""b"', '""""', '"a"","""']
    fields += ['a"', 'a""b', '"a\nb"', "a,", '"a"b', '"a""']
    n_regular = 0
    for _ in range(600):
        rows = rng.choice(fields, (8, 3), p=[0.088] * 11 + [0.032 / 6] * 6)
        lines = "".join(",".join(row) + "\n" for row in rows)
        if (regular := RegularLines.of(lines.encode(), ",", 3)) is not None:
            n_regular += 1
            expected = list(map(list, zip(*csv.reader(io.StringIO(lines), strict=True), strict=True)))
            assert [array.to_pylist() for array in regular] == expected
            for array, column in zip(regular.read({})[1], expected, strict=True):
                assert array.to_pylist() == column and array.dictionary.to_pylist() == list(dict.fromkeys(column))
    assert 100 < n_regular < 500


def test_texts_that_differ_in_one_byte_or_in_length_stay_apart():
    texts = ["a" * n for n in range(42)] + ["\0" * n for n in range(1, 18)]
    texts += ["a" * at + "b" + "a" * (n - at - 1) for n in range(42) for at in range(n)]
    (array,) = RegularLines.of("\n".join([*texts, *texts[::-1], ""]).encode(), ",", 1).read({})[1]
    assert array.dictionary.to_pylist() == texts and array.to_pylist() == texts + texts[::-1]


@pytest.mark.parametrize("point", [".", ",", None])
def test_every_short_text_that_it_takes_for_a_number_is_that_number(point):
    texts = ["".join(each) for n in range(6) for each in product("-+01 .,e", repeat=n)]
    line = RegularLines.of((";".join(texts) + "\n").encode(), ";", len(texts))
    numbers = line._numbers(dict.fromkeys(range(len(texts)), point), (), 1)
    assert len(numbers) > 200
    for at, (number,) in numbers.items():
        text = texts[at].strip()
        assert repr(float(number)) == repr(np.nan if text in MISSING else parse_result(text, point))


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
    "-999.0",
    "-999,0",
    "-9.99e2",
    '"4"',
    '"4"""',
]
ODD_LINES = [
    "",
    "||",
    " | |",
    '""|""|""',
    "NA|NA|NA",
    "1|2",
    "1|east|a||",
    "3|Total|",
    '1|"east|a',
    "|é|a",
    '1|"ea""st, ""b"""|a',
]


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


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_any_line_ending_and_encoding_gives_the_same_rows(tmp_path, monkeypatch, ending, encoding):
    monkeypatch.setattr(delimited, "PIECE_CHARACTERS", 50)
    rows = [[str(i), "é" * (i % 5 + 1)] for i in range(200)]
    (tmp_path / "t.csv").write_bytes(ending.join(map(",".join, [["n", "word"], *rows])).encode(encoding))
    pieces = open_table(tmp_path / "t.csv", Reading(encoding)).pieces([0, 1])
    found = [zip(*(fields.array.to_pylist() for fields in piece.fields), strict=True) for piece in pieces]
    assert [list(row) for piece in found for row in piece] == rows


@pytest.mark.parametrize("policy", [STRICT, LENIENT])
@pytest.mark.parametrize("decimal", [".", ","])
def test_no_row_bears_on_how_another_is_read(tmp_path, monkeypatch, policy, decimal):
    monkeypatch.setattr(delimited, "PIECE_CHARACTERS", 300)
    columns = {"coded": {"bounds": [0, 100], "missing": ["9,999", "-9.5"]}, "mass": {"bounds": [0, 100]}}
    plan = tf.make_plan(tf.WiSARDClassifier(), schema={"label": "kind", "classes": ["a", "b"], "columns": columns})
    path = tmp_path / "t.csv"

    def last_row(*lines):
        path.write_text("\n".join(["coded;mass;kind", *["1;1;a"] * 60, *lines, ""]), "utf-8")
        batches = Batches.open(path, plan, Reading(decimal=decimal, infer=False), policy=policy)
        return gather(batches.unjudged())[0].values[:, -1]

    for field in "9,999", "9.999", "-9,5", "1,234", "1e2", "NA", "0" * 450 + "1":
        row = f"{field};{field};a"
        readings = [outcome(partial(last_row, other, row)) for other in ("1;1;a", "<5;<5;a", '1; "1";a')]
        values = [reading[0] for reading in readings if not isinstance(reading, str)]  # a refusal sends nothing
        assert len(values) == 3 or policy is STRICT
        assert len({each.tobytes() for each in map(np.nan_to_num, values)}) <= 1, field
    assert np.isnan(last_row("9,999;1;a")[0])


def test_a_late_byte_that_is_not_utf8_is_refused(tmp_path):
    (tmp_path / "t.csv").write_bytes(b"n,word\n" + (b"1," + b"a" * 99 + b"\n") * 12_000 + b"2,\xe9\n")
    with pytest.raises(TallyflyError, match="not UTF-8"):
        tf.survey(tmp_path / "t.csv")


def test_a_hasty_look_chooses_the_same_columns(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "PIECE_CHARACTERS", 600)
    rng = np.random.default_rng(0)
    n = 400
    columns = {
        "mass": rng.normal(size=n).round(2),
        "count": rng.integers(3, size=n),
        "serial": np.arange(n),
        "registered": rng.integers(10**6, 10**7, n),
        "site_id": rng.integers(50, size=n),
        "late": [""] * 300 + [1.5] * 100,
        "late_words": [""] * 300 + ["a", "b"] * 50,
    }
    for more in ({}, {"grade": [1, 2] * 50 + ["a", "b"] * 150}, {"assay": [0.5, 2] * 199 + ["<0.1"] * 2}):
        pd.DataFrame(columns | more).to_csv(tmp_path / "t.csv", index=False)

        def chosen():
            return sample.sample_batches(open_table(tmp_path / "t.csv", Reading()), None, Choices(), Selection(), True)

        hastily = outcome(lambda: chosen().columns)
        with monkeypatch.context() as in_full:
            in_full.setattr(sample, "HastyProfile", Profile)
            assert hastily == outcome(lambda: chosen().columns)
        assert [column.name for column in hastily[0]] == ["mass", "count", "late", "late_words", *more]
