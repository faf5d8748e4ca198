"""How single values are read, and what a column is taken to be."""

from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallyfly as tf
from tallyfly.rows.classes import refuse_measurement
from tallyfly.tables.columns.dates import parse_date
from tallyfly.tables.columns.faults import Ambiguous, Unreadable
from tallyfly.tables.columns.numbers import parse_number, parse_result
from tallyfly.tables.csv_output import inert

pytestmark = pytest.mark.filterwarnings("ignore::tallyfly.errors.TallyflyWarning")


@given(st.integers(-(10**12), 10**12), st.integers(0, 4), st.sampled_from([".,", ",.", ", ", ".'"]))
def test_a_number_is_read_rightly_or_called_ambiguous(units, digits, marks):
    plain = f"{units / 10**digits:,.{digits}f}"
    text, value = plain.translate(str.maketrans(".,", marks)), float(plain.replace(",", ""))
    assert parse_number(text, marks[0]) == value
    try:
        assert parse_number(text, None) == value
    except Ambiguous:
        assert text[-4] in ".,"


@pytest.mark.parametrize(
    "text", ["1,2,3", "1 2", "12 kg", "--1", "(1", "1e999", "inf", "<5", "1_000", "10²", ".", "1-2"]
)
def test_what_is_not_a_number(text):
    with pytest.raises(Unreadable):
        parse_number(text, ".")


@given(
    st.datetimes(datetime(1940, 1, 1), datetime(2039, 12, 31)),
    st.sampled_from(
        ["%Y/%m/%d %H:%M", "%d/%m/%y %I:%M %p", "%d %B %Y, %H:%M", "%a, %b %d, %Y %H:%M", "%Y-%m-%dT%H:%MZ"]
    ),
)
def test_a_date_is_its_days_since_1970(moment, form):
    moment = moment.replace(second=0, microsecond=0)
    assert parse_date(moment.strftime(form), "dmy") == (moment - datetime(1970, 1, 1)) / timedelta(1)
    assert parse_date("1970-01-02 05:30+05:30", None) == 1


def understood(name, values, **choices):
    frame = pd.DataFrame({"x": np.linspace(0, 1, len(values)), name: values})
    columns = tf.make_plan(tf.WiSARDClassifier(2, n_rams=2), frame, classes=[0], **choices).columns
    return (columns[1].categories or columns[1].kind) if len(columns) > 1 else None


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("sex", ["male", "Male ", "male", "female"] * 25, ("female", "male")),
        ("gene", ["AA", "Aa", "aa", "Aa"] * 25, ("AA", "Aa", "aa")),
        ("sex", ["F"] * 100, ("F",)),
        ("smokes", ["Y", "n", "?", "N"] * 25, "boolean"),
        ("children", ["0", "1.0", "1", "3+"] * 25, ("0", "1", "3+")),
        ("pain", ["None", "mild"] * 50, ("None", "mild")),
        ("site_id", ["a", "b"] * 50, ("a", "b")),
        ("body mass index", RNG.integers(15, 50, 100), "number"),
        ("income", RNG.integers(10**4, 10**6, 100), "number"),
        ("n", RNG.permutation(5000), None),
        ("code", RNG.integers(10**7, 10**8, 100), None),
        ("PatientID", np.arange(100) // 10, None),
        ("Sample Number", np.arange(100) * 7, None),
        ("who", [f"Ann {i // 3}" for i in range(100)], None),
        ("remarks", ["ill", "left early"] + [""] * 98, None),
        ("blank", [np.nan] * 100, None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_column_is_taken_for(name, values, expected):
    assert understood(name, values) == expected


def test_a_person_can_decide_otherwise():
    assert understood("id", np.arange(100), keep=["ID"]) == "number"
    assert understood("ward", [7, 12] * 50, categorical="ward") == ("12", "7")
    assert understood("age", [7, 12] * 50, ignore=["age"]) is None


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["2007", "2008"] * 49 + ["20o8", "2007"], "row 98, column 'c': '20o8'"),
        ([f"{i} mm" for i in range(99)], "units"),
    ],
)
def test_a_slip_does_not_turn_numbers_into_categories(values, cause):
    with pytest.raises(tf.TallyflyError, match=cause):
        understood("c", values)


def test_written_text_stays_text():
    given = ["=1+1", "-2", "+a", " @x", "a;=b", "\x1b[31m\n", "-", "é"]
    assert list(map(inert, given)) == ["'=1+1", "-2", "'+a", "' @x", "a;'=b", "\\x1b[31m\\n", "-", "é"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["042", "0042", "42", "V10"], ("0042", "042", "42", "V10")),
        (["250", "250.0", "250.00", "V10"], ("250", "250.0", "250.00", "V10")),
        (["250.1", "250.10", "250,10"], ("250.1", "250.10")),
        (["250", "250.0", "401.9", "V10.3"], ("250", "250.0", "401.9", "V10.3")),
        (["0", "0.5", "1", "1.0"], ("0", "0.5", "1")),
        (["1.00", "2.00", "2"], ("1", "2")),
    ],
)
def test_codes_that_differ_in_zeros_are_kept_apart(values, expected):
    assert understood("dx", values * 20, categorical="dx") == expected
    frame = pd.DataFrame({"x": np.linspace(0, 1, 20 * len(values)), "dx": values * 20})
    plan = tf.make_plan(tf.WiSARDClassifier(2, n_rams=2), frame, label="dx")
    assert plan.classes == expected and set(tf.read_table(frame, plan)[1]) == set(expected)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([".", "5", "10", "20", ".a", ".Z", "._"], "number"),
        (["#DIV/0!", "#VALUE!", "#NULL!", "1.5", "2"], "number"),
        (["#REF!", "a", "b", "."], ("a", "b")),
        (["<0.5"] * 9 + ["3.5"], "number"),
        (["< 0,5", ">100", "≤2", "7"], "number"),
        (["<18", "18-65", ">65"], ("18-65", "<18", ">65")),
        (["<=30", ">30"], ("<=30", ">30")),
        (["04SEP2021:07:00:00", "21JUL22:13:00"], "date"),
    ],
)
def test_what_programs_and_laboratories_export(values, expected):
    assert understood("c", values * 20) == expected


def test_a_result_beyond_a_limit_is_just_beyond_it():
    low, high, at_most = (np.float32(parse_result(text, ".")) for text in ("<0.5", "> 1,000", "<=5"))
    assert 0.49 < low < 0.5 and 1000 < high < 1010 and at_most == 5


@pytest.mark.parametrize("text", ["01JAN1970:18:00:00", "01jan1970 18:00:00", "01-JAN-70 06.00.00.000000 PM"])
def test_the_times_of_statistical_packages(text):
    assert parse_date(text, None) == 0.75


@given(st.text("0129.,:-/<>=e% janT+", max_size=24))
def test_any_text_is_read_or_called_unreadable(text):
    for parse, convention in ((parse_result, "."), (parse_date, "dmy")):
        with suppress(Unreadable):
            assert np.isfinite(parse(text, convention))


def classes_of(labels):
    return tf.survey(pd.DataFrame({"x": np.linspace(0, 1, len(labels)), "y": labels}), label="y").classes


def test_survival_times_are_no_classes():
    rng = np.random.default_rng(0)
    for n_rows in (60, 9000, 30_000):
        with pytest.raises(tf.TallyflyError, match="looks like a measurement"):
            classes_of(rng.exponential(400, n_rows).astype(int))
    assert len(classes_of(np.arange(20_000) % 1000 * 7)) == 1000
    assert len(classes_of(rng.integers(1000, size=5000) * 7)) > 980
    refuse_measurement(dict.fromkeys(range(500), 1))


def test_a_missing_code_is_no_class():
    assert classes_of(["0", "1", "."] * 9) == ("0", "1")
