"""A table gives the same rows however it was saved, or a refusal that names the cause."""

import csv
import gzip
import pickle
import subprocess
import sys
import threading
import time
import warnings
from dataclasses import replace
from datetime import date, datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from birds import birds, labelled
from hypothesis import given
from hypothesis import strategies as st

import tallyfly as tf
from tallyfly.batches import Batches
from tallyfly.tables.columns.policy import LENIENT, STRICT
from tallyfly.tables.formats import delimited
from tallyfly.tables.formats.opening import open_table
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.report import Report

FRAME = birds()
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, *LINES = CLEAN.splitlines()


@pytest.fixture(scope="module")
def plan():
    return tf.make_plan(tf.WiSARDClassifier(8, n_rams=32), *labelled(FRAME))


@pytest.fixture
def read(tmp_path, plan):
    def read(content, name="t.csv", plan=plan, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tf.read_table(tmp_path / name, plan, **options)

    return read


def text_of(frame, **options):
    return frame.to_csv(index=False, **options)


def spelled(name, form, **options):
    return text_of(FRAME.assign(**{name: FRAME[name].map(form, na_action="ignore")}), **options)


SAVED = {
    "semicolons": text_of(FRAME, sep=";", decimal=","),
    "quoted decimal commas": text_of(FRAME, decimal=","),
    "tabs": text_of(FRAME, sep="\t", na_rep="NA"),
    "pipes": text_of(FRAME, sep="|", na_rep="?"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Birds of 2021, all sites\nRows,150\n\n" + CLEAN,
    "empty rows": "\n".join([HEADER, "", *LINES[:5], "  ", ",,,,,,,", ",,", *LINES[5:], "", ""]),
    "trailing separators": "\n".join([HEADER, *(line + "," * (i % 3) for i, line in enumerate(LINES))]),
    "padding": text_of(FRAME, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "case": CLEAN.upper().replace("_", " "),
    "order and extras": FRAME.iloc[:, ::-1].assign(note='a "b",\nc').to_csv(),
    "decomposed accents": CLEAN.replace("è", "e\u0300").replace("Î", "I\u0302"),
    "thousands commas": spelled("mass_g", "{:,.0f}".format),
    "thousands points": spelled("mass_g", lambda x: f"{x:,.0f}".replace(",", "."), sep=";", decimal=","),
    "thousands spaces": spelled("drift", lambda x: f"{x:,}".replace(",", "\xa0").replace("-", "\u2212")),
    "accounts": spelled("drift", lambda x: f"(${-x:,})" if x < 0 else f"${x:,}"),
    "exponents": spelled("bill_mm", "{:.3E}".format),
    "yes and no": spelled("ringed", ["no", "Yes"].__getitem__),
    **{
        form: text_of(FRAME, date_format=form) for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y")
    },
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_reads_alike(name, read, tmp_path):
    expected = read(CLEAN, "clean.csv")
    np.testing.assert_equal(read(SAVED[name]), expected)
    if name not in ("case", "order and extras"):
        surveys = [tf.survey(tmp_path / file, label="species") for file in ("clean.csv", "t.csv")]
        assert len({tf.make_plan(tf.FlyNNClassifier(), surveys=survey).fingerprint for survey in surveys}) == 1


def test_every_format_reads_alike(read, plan, tmp_path):
    expected = read(CLEAN)
    assert expected[0].shape == (150, 10) and expected[1].tolist() == FRAME.species.tolist()
    np.testing.assert_array_equal(expected[0][:, 3], FRAME.bill_mm)
    FRAME.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.XLSX", engine="openpyxl") as book:
        pd.DataFrame({"notes": ["see", "next"], "by": ["a", "b"]}).to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="Birds", index=False, startrow=2, startcol=1, na_rep="NA")
    for source in (tmp_path / "t.parquet", tmp_path / "t.XLSX", FRAME, pl.from_pandas(FRAME), FRAME.astype(object)):
        np.testing.assert_equal(tf.read_table(source, plan), expected)
    np.testing.assert_equal(read(gzip.compress(SAVED["tabs"].encode()), "t.tsv.gz"), expected)
    np.testing.assert_equal(read(CLEAN.encode("utf-16"), encoding="utf-16"), expected)


def test_two_sheets_that_fit_need_a_choice(plan, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        FRAME[:20].to_excel(book, sheet_name="May", index=False)
        FRAME[:30].to_excel(book, sheet_name="June", index=False)
    with pytest.raises(tf.TallyflyError, match="sheet"):
        tf.read_table(tmp_path / "t.xlsx", plan)
    assert [len(tf.read_table(tmp_path / "t.xlsx", plan, sheet=sheet)[1]) for sheet in ("june", 1)] == [30, 20]


def test_a_workbook_with_a_stray_far_cell_is_refused(plan, tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1000000"] = "species", 1
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(tf.TallyflyError, match="stray cell"):
        tf.read_table(tmp_path / "t.xlsx", plan)


def with_cell(name, text, row=3):
    frame = FRAME.astype({name: object})
    frame.loc[row, name] = text
    return text_of(frame)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (with_cell("mass_g", "heavy"), "row 5, column 'mass_g': 'heavy' is not a number"),
        ("Title\n\n" + with_cell("mass_g", "inf").replace("\n", "\n \n", 1), "row 8, column 'mass_g'"),
        (with_cell("mass_g", "12%"), "no % sign"),
        (with_cell("seen", "2021-02-30"), "row 5, column 'seen'"),
        (with_cell("seen", "01/02/2021"), "`date_order="),
        (with_cell("species", "Dodo"), "row 5, column 'species': 'Dodo' is not one of the plan's classes"),
        (CLEAN.replace("female", "F").replace("male", "M"), "column 'sex' are unknown.*'F'"),
        (CLEAN.replace("mass_g", "weight"), "no column 'mass_g'"),
        (CLEAN.replace("\n", ",1\n").replace(",1\n", ",sex\n", 1), "two columns named 'sex'"),
        (CLEAN[:-20], "row 151 has"),
        (CLEAN.replace(".", ","), "row 2 has"),
        (CLEAN.replace(LINES[7], LINES[7].replace(",2021", ',"2021')), "row 9 opens a quote"),
        (CLEAN.replace("\n", ",a\n").replace(",a\n", ",note\n", 1).replace(",a\n", ',"a\n', 2), "row 2 opens a quote"),
        (CLEAN + "Total,,6900,600000,1,,,\n", "row 152"),
        (CLEAN.encode("cp1252"), "encoding"),
        (CLEAN.encode("utf-16"), "encoding"),
        (HEADER, "no rows"),
        ("\n\n", "is empty"),
    ],
    ids=lambda value: str(value)[-20:].replace("\n", ""),
)
def test_a_refusal_names_its_cause(read, content, cause):
    with pytest.raises(tf.TallyflyError, match=cause):
        read(content)


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.csv.gz"])
def test_a_damaged_file_is_named(read, name):
    with pytest.raises(tf.TallyflyError, match=name):
        read(gzip.compress(CLEAN.encode())[:500], name)


def plan_for(**columns):
    return tf.make_plan(tf.WiSARDClassifier(), schema={"label": "y", "classes": [0, 1], "columns": columns})


def test_options_settle_what_is_ambiguous(read):
    plan = plan_for(x={"bounds": [0, 9000]}, day={"bounds": ["1970-01-01", "1971-01-01"]})
    content = "x;day;y\n3.750;01/02/1970;1\n-;;0\n"
    for options, cause in [
        ({}, "`decimal="),
        ({"decimal": ","}, "`missing="),
        ({"decimal": ",", "missing": "-"}, "`date_order="),
    ]:
        with pytest.raises(tf.TallyflyError, match=cause):
            read(content, plan=plan, **options)
    for decimal, order, expected in [(",", "dmy", [3750, 31]), (".", "mdy", [3.75, 1])]:
        X, y = read(content, plan=plan, decimal=decimal, date_order=order, missing="-")
        np.testing.assert_equal((X, y), ([expected, [np.nan] * 2], [1, 0]))


def test_a_code_for_no_value_is_found_however_it_was_saved(read):
    plan = plan_for(x={"bounds": [-9000, 9000]})
    content = "x;y\n-9;0\n-9.0;0\n -9,00;0\n99,90;0\n-9.000;0\n-90;0\n"
    X, _ = read(content, plan=plan, missing=["-9", "99.9"], decimal=",")
    np.testing.assert_equal(X.ravel(), [*[np.nan] * 4, -9000, -90])
    for cells in ([-9.0, 99.9, np.nan, 1.5], [-9.0, 99.9, "NA", 1.5]):
        X, _ = tf.read_table(pd.DataFrame({"x": cells}), plan, missing=[-9.0, 99.9])
        np.testing.assert_equal(X.ravel(), [*[np.nan] * 3, 1.5])
    with pytest.raises(tf.TallyflyError, match="'x' holds binary"):
        tf.read_table(pd.DataFrame({"x": [b"\xff"]}), plan, missing=-9)


def test_a_number_among_dates_is_not_taken_for_1970(tmp_path):
    plan = plan_for(day={"bounds": ["1970-01-01", "2030-01-01"]})
    days = [datetime(1970, 1, 2, 12), np.nan, date(1970, 1, 3)]
    np.testing.assert_equal(tf.read_table(pd.DataFrame({"day": days}), plan)[0].ravel(), [1.5, np.nan, 2])
    assert tf.read_table(pd.DataFrame({"day": [date(1970, 1, 3), 19700104]}), plan)[0].tolist() == [[2], [3]]
    pd.DataFrame({"day": [datetime(2021, 1, 1, 3), 45000]}).to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(tf.TallyflyError, match=r"row 3.*format the column as dates"):
        tf.read_table(tmp_path / "t.xlsx", plan)


def test_categories_match_exactly_and_then_loosely(read):
    plan = plan_for(gene={"categories": ["Aa", "aa", "BB", "NA"]})
    with pytest.warns(tf.TallyflyWarning) as notes:
        X, _ = read("gene,y\nAa,0\n aa ,0\nbb,1\nNA,1\nAA,0\n?,1\nBB,\n", plan=plan)
    np.testing.assert_equal(X, np.vstack([np.eye(4), np.full((2, 4), np.nan)]))
    assert "1 of 5 values" in str(notes[0].message) and "1 row(s)" in str(notes[1].message)


@given(
    st.lists(st.lists(st.text('ab ,;"\n', max_size=6), min_size=2, max_size=2), min_size=1, max_size=20),
    st.integers(1, 60),
)
def test_pieces_may_end_anywhere(tmp_path, monkeypatch, rows, size):
    monkeypatch.setattr(delimited, "PIECE_CHARACTERS", size)
    rows = [[*row, str(i)] for i, row in enumerate(rows)]
    with open(tmp_path / "t.csv", "w", newline="") as file:
        csv.writer(file).writerows([["p", "q", "r"], *rows])
    pieces = list(open_table(tmp_path / "t.csv", Reading(), ["p", "q", "r"]).pieces([0, 1, 2]))
    assert [list(row) for p in pieces for row in zip(*(c.array.to_pylist() for c in p.fields), strict=True)] == rows
    assert np.concatenate([p.fields[0].row_numbers for p in pieces]).tolist() == list(range(2, len(rows) + 2))


@pytest.mark.parametrize("make", [tf.WiSARDClassifier, tf.FlyNNClassifier])
def test_estimators_take_frames_with_every_kind_of_column(make, read):
    X, y = labelled(FRAME)
    with pytest.warns(tf.TallyflyWarning, match="'who' is left out"):
        model = make().fit(X.assign(who=[f"bird {i}" for i in range(150)]), y)
    assert [c.kind for c in model.plan_.columns] == ["category", *["number"] * 3, "category", "boolean", "date"]
    assert model.feature_names_in_.tolist() == list(X) and model.score(*labelled(birds(seed=1))) > 0.85
    expected = model.predict_proba(X)
    shouted = X.iloc[:, ::-1].rename(columns=str.upper).astype({"SEX": "category"})
    for form in (shouted, pl.from_pandas(X), X.to_numpy(), read(CLEAN, plan=model)[0]):
        np.testing.assert_array_equal(tf.load(model.to_bytes()).predict_proba(form), expected)
    assert model.plan_.estimator().fit(X, y.str.upper()).class_count_.tolist() == model.class_count_.tolist()


def test_make_plan_never_takes_the_label_for_a_feature(plan, tmp_path):
    model = tf.WiSARDClassifier(8, n_rams=32)
    for made in (tf.make_plan(model, FRAME, label="species"), tf.make_plan(model, FRAME, FRAME.species)):
        assert (made.fingerprint, made.label) == (plan.fingerprint, "species")
    FRAME.to_csv(tmp_path / "t.csv")
    assert [c.name for c in tf.make_plan(model, tmp_path / "t.csv", label="species").columns] == list(FRAME)[1:]


def test_a_column_in_another_unit_or_with_no_values_is_noted(read):
    with pytest.warns(tf.TallyflyWarning) as notes:
        read(text_of(FRAME.assign(mass_g=FRAME.mass_g / 1000, sex="")))
    assert "'mass_g' are outside" in str(notes[0].message) and "'sex' has no values" in str(notes[1].message)


def test_durations_are_seconds_whatever_their_unit():
    plan, waits = plan_for(wait={"bounds": [0, 99]}), pd.to_timedelta([1, 60], "s")
    for unit in ("s", "ns"):
        assert tf.read_table(pd.DataFrame({"wait": waits.as_unit(unit)}), plan)[0].tolist() == [[1], [60]]


def test_arrays_do_not_import_the_table_libraries():
    script = (
        "import sys, numpy as np, tallyfly as tf; tf.make_plan(tf.WiSARDClassifier(), bounds=([0], [1]), classes=[0]);"
        "before = set(sys.modules); import tallyfly.tables.formats.workbook;"
        "sys.exit(not {'tallyfly.tables.formats.table', 'python_calamine'} <= set(sys.modules) - before)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_refusal_leaves_no_reader_running(read, monkeypatch):
    """While the error is held, as a notebook holds it, an open file could not be corrected on Windows."""
    monkeypatch.setattr(delimited, "PIECE_CHARACTERS", 500)
    before = set(threading.enumerate())
    with pytest.raises(tf.TallyflyError, match="row 52, column 'mass_g'") as held:
        read(text_of(FRAME.assign(mass_g=FRAME.mass_g.astype(object).mask(FRAME.index == 50, "heavy"))))
    assert held.value.__traceback__ and set(threading.enumerate()) <= before


def as_released(plan):
    """The plan as it would have been made before columns had these fields."""
    columns = tuple(replace(column, exact_zeros=False, century_by_bounds=False) for column in plan.columns)
    return replace(plan, columns=columns)


def test_a_code_with_other_zeros_is_never_matched_silently(read):
    plan = plan_for(dx={"categories": ["042", "117"]})
    with pytest.warns(tf.TallyflyWarning, match=r"unknown to the plan \('0042'"):
        X, _ = read("dx,y\n042,0\n0042,0\n117.0,1\n", plan=plan)
    np.testing.assert_equal(X, [[1, 0], [np.nan] * 2, [0, 1]])
    with pytest.warns(tf.TallyflyWarning, match="'42', taken for the plan's '042'"):
        assert read("dx,y\n42,0\n", plan=plan)[0].tolist() == [[1, 0]]
    old = as_released(plan)
    assert old.fingerprint != plan.fingerprint
    with pytest.warns(tf.TallyflyWarning, match="'0042', taken for the plan's '042'"):
        assert read("dx,y\n0042,0\n", plan=old)[0].tolist() == [[1, 0]]
    for content, cause in [("042,0\n0042,0\n", "'dx' has both '042' and '0042'"), ("117,1\n117,01\n", "'y' has both")]:
        with pytest.raises(tf.TallyflyError, match=cause):
            read("dx,y\n" + content, plan=old)


def test_a_short_year_is_in_the_century_that_the_bounds_allow(read):
    content = "born,y\n13-Jan-25,0\n13-Jan-65,0\n13-Jan-05,0\n13-Jan-2025,0\n"
    plan = tf.load(plan_for(born={"bounds": ["1910-01-01", "2010-01-01"]}).to_bytes())
    years = read(content, plan=plan)[0].ravel().astype("datetime64[D]").astype("datetime64[Y]")
    assert years.astype(str).tolist() == ["1925", "1965", "2005", "2025"]
    assert as_released(plan).fingerprint != plan.fingerprint
    with pytest.raises(tf.TallyflyError, match=r"row 2.*would be 2025-01-13 under this plan"):
        read(content, plan=as_released(plan))
    with pytest.raises(tf.TallyflyError, match=r"row 2.*could be 1925-01-13 or 2025-01-13"):
        read(content, plan=plan_for(born={"bounds": ["1900-01-01", "2030-01-01"]}))


def test_a_short_year_in_the_future_is_noted(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1.8e9)
    with pytest.warns(tf.TallyflyWarning, match="'13-Jan-35' is taken for 2035-01-13"):
        tf.survey(pd.DataFrame({"born": ["13-Jan-65", "13-Jan-35"]}))


def test_na_among_codes_is_named(read, tmp_path):
    content = "region,y\n" + "NA,0\nEU,1\nAS,0\n" * 9
    with pytest.warns(tf.TallyflyWarning, match="'NA' in column 'region' is taken for no value, in 9 row"):
        read(content, plan=plan_for(region={"categories": ["AS", "EU"]}))
    for label in ("y", "region"):
        with pytest.warns(tf.TallyflyWarning) as notes:
            tf.survey(tmp_path / "t.csv", label=label)
        assert "'NA' in column 'region'" in str(notes[0].message)
    with warnings.catch_warnings(action="error"):
        read(content, plan=plan_for(region={"categories": ["AS", "EU"]}), missing="NA")
        assert read(content, plan=plan_for(region={"categories": ["NA", "AS", "EU"]}))[0][0].tolist() == [1, 0, 0]


def test_a_plan_with_a_missing_code_for_a_category_keeps_it(read):
    X, _ = read("c,y\n.,0\n.A,0\n.b,0\n", plan=plan_for(c={"categories": [".", ".a"]}))
    np.testing.assert_equal(X, [[1, 0], [0, 1], [np.nan] * 2])


def report_of(frame, plan, policy=STRICT):
    batches = Batches.open(frame, plan, policy=policy)
    list(batches.unjudged())
    return batches.report


def test_the_reports_of_parts_add_up_and_are_judged_together(plan):
    frame = FRAME.assign(sex=["x"] * 50 + ["male"] * 100, species=FRAME.species.mask(FRAME.index % 10 == 0))
    parts = [report_of(part, plan) for part in (frame[:60], frame[:0], frame[60:])]
    total = pickle.loads(pickle.dumps(sum(parts, Report())))
    assert total == report_of(frame, plan)
    assert (total.n_rows, total.n_unlabelled, total.class_rows.total()) == (135, 15, 135)
    with pytest.raises(tf.TallyflyError, match="allow_unknown='sex'"):
        parts[0].judge()
    with pytest.warns(tf.TallyflyWarning) as notes:
        total.judge("all")
    assert str(notes[0].message).startswith("all: 45 of 135 values")


@pytest.mark.filterwarnings("ignore::tallyfly.errors.TallyflyWarning")
@given(st.lists(st.sampled_from(["1.5", "1,234", "3,5", "12%", "<2", "inf", "x", "1e3", "31/01/25", "01/02/2024", ""])))
def test_a_lenient_reading_takes_each_row_by_itself(texts):
    plan = plan_for(x={"bounds": [0, 9]}, day={"bounds": ["1900-01-01", "2030-01-01"]}, c={"categories": ["1.50"]})

    def values(rows):
        frame = pd.DataFrame({"x": rows, "day": rows, "c": rows, "y": 0})
        return [row for batch in Batches.open(frame, plan, policy=LENIENT) for row in batch.X.values.T]

    np.testing.assert_equal(values(texts), [values([text])[0] for text in texts])


def test_a_reading_can_keep_to_one_thread(plan, tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN, "utf-8")
    before = set(threading.enumerate())
    batches = Batches.open(tmp_path / "t.csv", plan, Reading(ahead=False))
    assert [set(threading.enumerate()) - before for _ in batches] == [set()]
