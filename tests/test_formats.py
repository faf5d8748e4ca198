"""Files as people have them: each gives the right values, or a message that says what it is."""

import bz2
import gzip
import io
import os
import struct
import subprocess
import sys
import tempfile
import uuid
import zipfile
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter
import xlwt

import tallyfly as tf
from tallyfly.tables.columns.policy import LENIENT, STRICT
from tallyfly.tables.formats import statistical, table_file
from tallyfly.tables.formats.opening import TABLE_SUFFIXES, open_table
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.parquet import ParquetTable
from tallyfly.tables.formats.statistical_dates import clock_of
from tallyfly.tables.formats.table_file import TableFile, ZippedFile

pytestmark = pytest.mark.filterwarnings("error::tallyfly.TallyflyWarning")

FRAME = pd.DataFrame({"age": np.arange(20.0, 32), "crp": np.arange(12) / 4 + 1, "y": ["ill", "well"] * 6})
CSV = FRAME.to_csv(index=False, lineterminator="\n")
PRIVATE = Reading(infer=False)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    with open(name, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return name


def zipped(parts, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return packed.getvalue()


def bytes_of(name):
    with open(name, "rb") as file:
        return file.read()


def columns(source, names=None, reading=None, policy=STRICT):
    table = open_table(source, reading or Reading())
    table.read_by(policy)
    names = names or table.names
    found = {name: [] for name in names}
    for piece in table.pieces(table.find(names)):
        for name, fields in zip(names, piece.fields, strict=True):
            found[name] += fields.array.to_pylist()
    return found


def plan_for(**described):
    schema = {"label": "y", "classes": ["ill", "well"], "columns": described}
    return tf.make_plan(tf.WiSARDClassifier(), schema=schema)


def days_of(source):
    return tf.read_table(source, plan_for(day={"bounds": ["0001-01-01", "9999-12-31"]}))[0].ravel()


def days_since_1970(*days):
    return [(date.fromisoformat(day) - date(1970, 1, 1)).days for day in days]


def assert_is_the_frame(name):
    X, y = tf.read_table(name, plan_for(age={"bounds": [0, 99]}, crp={"bounds": [0, 99]}))
    np.testing.assert_array_equal(X, FRAME[["age", "crp"]])
    assert y.tolist() == FRAME.y.tolist()


# Parquet, and Arrow's types


@pytest.mark.parametrize("store_schema", [True, False])
def test_int96_dates_keep_their_year(store_schema):
    days = ["9999-12-31", "0001-01-01", "1600-02-29", "2024-01-31"]
    table = pa.table({"day": [datetime.fromisoformat(day) for day in days]})
    pq.write_table(table, "t.parquet", use_deprecated_int96_timestamps=True, store_schema=store_schema)
    assert days_of("t.parquet").tolist() == days_since_1970(*days)


@pytest.mark.parametrize(("kind", "infinity"), [(pa.date32(), 2**31 - 1), (pa.timestamp("ms"), 2**63 - 1)])
def test_an_infinite_date_does_not_wrap_around(kind, infinity):
    pq.write_table(pa.table({"day": pa.array([infinity, -infinity, 0, None], kind)}), "t.parquet")
    np.testing.assert_equal(days_of("t.parquet"), [1e8, -1e8, 0, np.nan])


def test_some_row_groups_are_read_as_in_the_whole_file():
    pq.write_table(pa.table({"x": list(range(10))}), "t.parquet", row_group_size=4)
    assert ParquetTable(TableFile("t.parquet"), Reading()).row_group_sizes == [4, 4, 2]
    (piece,) = ParquetTable(TableFile("t.parquet"), Reading(), range(1, 2)).pieces([0])
    assert piece.fields[0].array.to_pylist() == [4, 5, 6, 7]
    assert piece.fields[0].row_numbers.tolist() == [5, 6, 7, 8]


@pytest.mark.parametrize("right", [True, False])
def test_intervals_are_the_categories_that_a_csv_has(right):
    frame = FRAME.assign(age=pd.cut(FRAME.age, [0, 25, 99], right=right), crp=pd.qcut(FRAME.crp, 2))
    frame.to_csv("t.csv", index=False)
    frame.astype({"age": "interval", "crp": "interval"}).to_parquet("t.parquet")
    assert columns(frame) == columns("t.parquet") == columns("t.csv")
    assert tf.WiSARDClassifier().fit(frame[["age"]], frame.y).plan_.columns[0].kind == "category"
    assert columns(pd.DataFrame({"x": pd.cut([1, 7], [0, 5])})) == {"x": ["(0, 5]", None]}


@pytest.mark.parametrize("frequency", ["Y", "Y-JUN", "Q", "Q-FEB", "M", "2M", "W", "W-WED", "D", "h", "min", "s", "ns"])
def test_a_period_is_its_first_moment(frequency):
    periods = pd.PeriodIndex(["1969-03-05 07:08:09", "2024-11-30 23:00", None], freq=frequency)
    expected = [*(period.start_time for period in periods[:2]), None]
    assert columns(pd.DataFrame({"day": periods})) == {"day": expected}


def test_pandas_types_in_parquet_are_read_in_a_process_that_has_not_met_them():
    frame = pd.DataFrame({"day": pd.period_range("2024-02", periods=1, freq="M"), "band": pd.interval_range(0, 1)})
    frame.to_parquet("t.parquet")
    script = (
        "from tallyfly.tables.formats.opening import Reading, open_table\n"
        "(piece,) = open_table('t.parquet', Reading()).pieces([0, 1])\n"
        "print(*(fields.array[0].as_py() for fields in piece.fields))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "2024-02-01 00:00:00 (0, 1]"


def test_uuids_are_their_text():
    ids = [uuid.UUID(int=2**127 + 5), None]
    expected = {"id": [str(ids[0]), None]}
    pq.write_table(pa.table({"id": pa.array([ids[0].bytes, None], pa.uuid())}), "t.parquet")
    assert columns("t.parquet") == expected
    assert columns(pd.DataFrame({"id": ids})) == expected


@pytest.mark.skipif(not hasattr(pa, "decimal32"), reason="this Arrow has no narrow decimals")
@pytest.mark.parametrize("kind", ["decimal32", "decimal64"])
def test_narrow_decimals_are_numbers(kind):
    table = pa.table({"crp": pa.array([Decimal("1.10"), None], getattr(pa, kind)(5, 2))})
    for source in (table.to_pandas(types_mapper=pd.ArrowDtype), table.to_pandas()):
        np.testing.assert_equal(tf.read_table(source, plan_for(crp={"bounds": [0, 9]}))[0].ravel(), [1.1, np.nan])
        tf.survey(source.assign(y=["ill", "well"]), label="y")


# Workbooks


def xlsx(rows, hidden=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for row in hidden:
        book.active.row_dimensions[row + 1].hidden = True
    book.create_sheet("Empty", 0)
    book.save("t.xlsx")
    return "t.xlsx"


def xlsx_with_zeros(rows, hidden=()):
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        for row in hidden:
            sheet.set_row(row, options={"hidden": True})
    return "t.xlsx"


def xls(rows, hidden=()):
    book = xlwt.Workbook()
    book.add_sheet("Empty")
    sheet = book.add_sheet("Data")
    for number, row in enumerate(rows):
        for column, value in enumerate(row):
            sheet.write(number, column, xlwt.Formula(value[1:]) if str(value).startswith("=") else value)
    for row in hidden:
        sheet.row(row).hidden = True
    book.save("t.xls")
    return "t.xls"


def ods_cell(value):
    if str(value).startswith("<"):
        return value
    if str(value).startswith("="):
        return f'<table:table-cell table:formula="of:{value}"/>'
    if isinstance(value, str):
        return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
    return f'<table:table-cell office:value-type="float" office:value="{value}"/>'


def ods(rows, hidden=()):
    spaces = (f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    body = ""
    for number, row in enumerate(rows):
        visibility = "filter" if number in hidden else "visible"
        body += f'<table:table-row table:visibility="{visibility}">{"".join(map(ods_cell, row))}</table:table-row>'
    content = (
        f"<office:document-content {' '.join(spaces)}><office:body><office:spreadsheet>"
        '<table:table table:name="Empty"><table:table-row><table:table-cell/></table:table-row></table:table>'
        f'<table:table table:name="Data">{body}'
        '<table:table-row table:visibility="filter" table:number-rows-repeated="1048000"><table:table-cell/>'
        "</table:table-row></table:table></office:spreadsheet></office:body></office:document-content>"
    )
    parts = {"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "META-INF/manifest.xml": "<manifest/>"}
    return write("t.ods", zipped({**parts, "content.xml": content}))


def xlsb(rows, hidden=()):
    def record(kind, data=b""):
        return (bytes([kind]) if kind < 128 else bytes([kind & 127 | 128, kind >> 7])) + bytes([len(data)]) + data

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    sheet = record(129) + record(148, struct.pack("<4I", 0, len(rows) - 1, 0, len(rows[0]) - 1)) + record(145)
    for number, row in enumerate(rows):
        sheet += record(0, struct.pack("<I7xB5x", number, 0x10 if number in hidden else 0))
        for column, value in enumerate(row):
            place = struct.pack("<I4x", column)
            is_text = isinstance(value, str)
            sheet += record(6, place + text(value)) if is_text else record(5, place + struct.pack("<d", value))
    book = record(131) + record(143) + record(156, bytes(8) + text("r1") + text("Data")) + record(144) + record(132)
    relation = '<Relationships><Relationship Id="r1" Type="{}" Target="{}"/></Relationships>'
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    parts = {
        "_rels/.rels": relation.format(f"{office}/officeDocument", "xl/workbook.bin"),
        "xl/workbook.bin": book,
        "xl/_rels/workbook.bin.rels": relation.format(f"{office}/worksheet", "worksheets/sheet1.bin"),
        "xl/worksheets/sheet1.bin": sheet + record(146) + record(130),
    }
    return write("t.xlsb", zipped(parts))


def edited(name, part, old, new):
    with zipfile.ZipFile(name) as archive:
        parts = {each: archive.read(each) for each in archive.namelist()}
    assert old in parts[part]
    return write(name, zipped({**parts, part: parts[part].replace(old, new)}))


ROWS = [list(FRAME), *FRAME.to_numpy().tolist()]
WITH_FORMULA = [*ROWS[:3], [22.0, "=A4/2", "ill"], *ROWS[4:]]


@pytest.mark.parametrize("save", [xlsx, xlsx_with_zeros, xls, ods])
def test_a_formula_that_was_never_calculated_is_refused_where_it_is_used(save):
    name = save(WITH_FORMULA)
    for reading in (Reading(), PRIVATE):
        with pytest.raises(tf.TallyflyError, match=r"row 4, column 'crp' has a formula.*open and save"):
            columns(name, reading=reading)
    assert columns(name, policy=LENIENT)["crp"][2] is None
    assert columns(name, ["age"]) == {"age": FRAME.age.tolist()}


def test_a_formula_is_found_among_cells_that_do_not_state_their_place():
    name = edited(xlsx_with_zeros(WITH_FORMULA), "xl/worksheets/sheet1.xml", b'<c r="B4"', b"<c")
    with pytest.raises(tf.TallyflyError, match="row 4, column 'crp' has a formula"):
        columns(name)


def test_a_calculated_formula_is_its_result_even_if_zero_or_empty():
    name = edited(xlsx_with_zeros(WITH_FORMULA), "xl/workbook.xml", b' fullCalcOnLoad="1"', b"")
    assert columns(name)["crp"][2] == 0
    edited(name, "xl/worksheets/sheet1.xml", b"><f>A4/2</f><v>0</v>", b' t="str"><f>A4/2</f><v></v>')
    assert columns(name)["crp"][2] in ("", None)
    name = edited(xlsx_with_zeros(WITH_FORMULA), "xl/worksheets/sheet1.xml", b"</f><v>0<", b"</f><v>11<")
    assert columns(name)["crp"][2] == 11


@pytest.mark.parametrize("save", [xlsx, xlsx_with_zeros, xls, xlsb, ods])
def test_hidden_rows_are_read_with_a_note(save):
    assert_is_the_frame(save(ROWS))
    with pytest.warns(tf.TallyflyWarning, match=r"2 hidden or filtered-out row\(s\) are read like the rest \(3, 6\)"):
        assert_is_the_frame(save(ROWS, hidden=[2, 5]))


def test_hidden_rows_are_found_among_rows_that_do_not_state_their_number():
    name = edited(xlsx(ROWS, hidden=[2, 5]), "xl/worksheets/sheet2.xml", b'<row r="3"', b"<row")
    with pytest.warns(tf.TallyflyWarning, match=r"like the rest \(3, 6\)"):
        assert_is_the_frame(name)


def test_a_cell_merged_down_counts_for_each_row_in_ods():
    merged = ods_cell("north").replace(" office:", ' table:number-rows-spanned="3" office:')
    twice = '<table:table-cell office:value-type="float" office:value="1" table:number-columns-repeated="2"/>'
    covered = "<table:covered-table-cell/>"
    name = ods([["a", "b", "site"], [twice, merged], [twice, covered], [twice, covered], [twice], [twice, "south"]])
    assert columns(name)["site"] == ["north", "north", "north", None, "south"]


@pytest.mark.parametrize("reading", [Reading(), PRIVATE])
def test_error_values_are_their_texts(reading):
    errors = ["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"]
    rows = [["all", "some"], [errors[0], 1.0], *([error, error] for error in errors[1:])]
    found = columns(xlsx(rows), reading=reading)
    assert found["all"] == errors and found["some"][1:] == errors[1:]
    stored_as_zero = (
        '<table:table-cell table:formula="of:=1/0" office:value-type="float" office:value="0">'
        "<text:p>#DIV/0!</text:p></table:table-cell>"
    )
    assert columns(ods([["a", "b"], [1, stored_as_zero], [2, 3]]), reading=reading)["b"][0] == "#DIV/0!"
    in_german = (
        '<table:table-cell office:value-type="string" office:string-value="" calcext:value-type="error" '
        'table:formula="of:=ASIN(2)"><text:p>#ZAHL!</text:p></table:table-cell>'
    )
    assert columns(ods([["a", "b"], [1, in_german], [2, 3]]), reading=reading)["b"][0] == "#VALUE!"


def test_a_workbook_whose_zip_gives_two_times_for_a_part_is_read():
    data = bytearray(bytes_of(xlsx(ROWS)))
    with zipfile.ZipFile("t.xlsx") as archive:
        for entry in archive.infolist():
            data[entry.header_offset + 10] ^= 1
    assert_is_the_frame(write("t.xlsx", data))


@pytest.mark.parametrize(("save", "name"), [(xlsx, "u.xls"), (xls, "u.xlsx"), (ods, "u.xlsx")])
def test_a_workbook_is_read_under_another_workbooks_name(save, name):
    os.rename(save(ROWS), name)
    assert_is_the_frame(name)


@pytest.mark.parametrize("save", [xlsx, xls, xlsb, ods])
def test_a_workbook_that_is_cut_short_is_refused(save):
    name = save(ROWS)
    data = bytes_of(name)
    for size in (8, 100, 600, len(data) // 2):
        with pytest.raises(tf.TallyflyError, match="not a sound workbook"):
            columns(write(name, data[:size]))


# SPSS, Stata and SAS

WRITERS = {
    "t.sav": pyreadstat.write_sav,
    "t.zsav": lambda frame, name: pyreadstat.write_sav(frame, name, compress=True),
    "t.por": pyreadstat.write_por,
    "t.dta": pyreadstat.write_dta,
    "t.xpt": pyreadstat.write_xport,
    "t.sas7bdat": pyreadstat.write_sas7bdat,
}


@pytest.mark.parametrize("name", WRITERS)
def test_statistical_files_have_numbers_texts_and_dates(name):
    days = ["1925-03-04", "2024-02-29", "9999-12-31"] * 4
    WRITERS[name](FRAME.assign(day=list(map(date.fromisoformat, days))), name)
    assert_is_the_frame(name)
    assert days_of(name).tolist() == days_since_1970(*days)
    assert name.endswith(TABLE_SUFFIXES)


@pytest.mark.parametrize("n_rows", [512, 600])
@pytest.mark.parametrize("name", WRITERS)
def test_statistical_files_are_read_in_chunks(name, n_rows, monkeypatch):
    monkeypatch.setattr(statistical, "PIECE_FIELDS", 256)
    WRITERS[name](pd.DataFrame({"A": 0.5, "X": np.arange(1.0, n_rows + 1)}), name)
    pieces = [piece.fields[0] for piece in open_table(name, Reading()).pieces([1])]
    assert max(map(len, pieces)) == 256
    assert np.concatenate([fields.array for fields in pieces]).tolist() == list(range(1, n_rows + 1))
    assert np.concatenate([fields.row_numbers for fields in pieces]).tolist() == list(range(1, n_rows + 1))


def test_declared_codes_are_missing_and_labels_replace_codes():
    frame = pd.DataFrame({"sex": [1, 2, 9, 3], "age": [30, 998, 999, 40], "site": ["n", "s", "x", "e"]})
    labels = {"sex": {1: "male", 2: "female", 9: "unknown"}, "age": {999: "refused"}, "site": {"n": "north"}}
    missing = {"sex": [9], "age": [{"lo": 990, "hi": 999}], "site": ["x"]}
    pyreadstat.write_sav(frame, "t.sav", variable_value_labels=labels, missing_ranges=missing)
    assert columns("t.sav") == {
        "sex": ["male", "female", None, "3"],
        "age": [30, None, None, 40],
        "site": ["north", "s", None, "e"],
    }
    assert open_table("t.sav", Reading()).categorical == {0, 2}
    frame = pd.DataFrame({"ill": [0, 1, "a"]})
    labels = {"ill": {0: "no", 1: "yes", "a": "refused"}}
    pyreadstat.write_dta(frame, "t.dta", variable_value_labels=labels, missing_user_values={"ill": ["a"]})
    assert columns("t.dta") == {"ill": ["no", "yes", None]}


def test_an_amount_with_a_few_labels_stays_a_number_with_a_note():
    labels = {"age": {98: "unsure", 99: "refused"}}
    pyreadstat.write_dta(pd.DataFrame({"age": [30, 99]}), "t.dta", variable_value_labels=labels)
    with pytest.warns(tf.TallyflyWarning, match="'age' is read as numbers.*99 is 'refused'"):
        assert columns("t.dta") == {"age": [30, 99]}
    assert columns("t.dta", reading=Reading(missing=(98, 99))) == {"age": [30, None]}


@pytest.mark.parametrize(
    ("program", "display", "number", "moment"),
    [
        ("Stata", "%tdDD/NN/CCYY", 366, "1961-01-01"),
        ("Stata", "%tc", 90_000_000, "1960-01-02 01:00"),
        ("Stata", "%tw", 53, "1961-01-08"),
        ("Stata", "%tm", -1, "1959-12-01"),
        ("Stata", "%tq", 5, "1961-04-01"),
        ("SAS", "MONYY7.", 31, "1960-02-01"),
        ("SAS", "DATETIME22.3", 86_401, "1960-01-02 00:00:01"),
        ("SAS", "DTDATE9", 86_400, "1960-01-02"),
        ("SPSS", "MOYR8", 86_400, "1582-10-15"),
    ],
)
def test_a_display_format_tells_a_date(program, display, number, moment):
    found = clock_of(program, display).timestamps(pa.array([number, None]))
    assert found.to_pylist() == [datetime.fromisoformat(moment), None]
    assert not any(clock_of(program, other) for other in ("", "%9.0g", "%ty", "F8.2", "BEST12.", "TIME8"))


def test_without_the_extra_the_message_names_it(monkeypatch):
    pyreadstat.write_sav(FRAME, "t.sav")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(tf.TallyflyError, match=r"t.sav needs.*pip install.*\[stats\]"):
        columns("t.sav")


@pytest.mark.parametrize("name", ["t.sav", "t.zsav", "t.dta", "t.sas7bdat"])
def test_a_statistical_file_that_is_cut_short_is_refused(name):
    WRITERS[name](pd.concat([FRAME] * 50), name)
    data = bytes_of(name)
    with pytest.raises(tf.TallyflyError, match=name):
        columns(write(name, data[: len(data) * 3 // 4]))


# Zips, and files under another's name


def saved(name):
    if name.endswith(".parquet"):
        FRAME.to_parquet(name)
    elif name.endswith(".xlsx"):
        FRAME.to_excel(name, index=False)
    elif name in WRITERS:
        WRITERS[name](FRAME, name)
    else:
        FRAME.to_csv(name, index=False)
    return bytes_of(name)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.data", "t.parquet", "t.xlsx", "t.sav"])
def test_the_one_table_in_a_zip_is_read(name):
    parts = {f"export/{name}": saved(name), f"__MACOSX/export/._{name}": "", "export/README.md": "Notes"}
    assert_is_the_frame(write("a.zip", zipped(parts)))


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_an_unpacked_copy_is_private_and_has_no_name(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with ZippedFile(write("a.zip", zipped({"t.csv": CSV})), (".csv",)).seekable() as copy:
        assert os.fstat(copy.fileno()).st_mode & 0o077 == 0
        assert os.listdir() == ["a.zip"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped({"a.csv": CSV, "b.csv": CSV}), "several tables .'a.csv', 'b.csv'"),
        (zipped({"inner.zip": zipped({"a.csv": CSV})}), "no file that is named like a table; it holds 'inner.zip'"),
        (zipped({}), "it holds nothing"),
        (zipped({"a.csv": CSV * 99}), "past the limit"),
        (zipped({"a.csv": CSV}, zipfile.ZIP_BZIP2), "other than Deflate"),
        (zipped({"a.csv": CSV})[:-30], "not a sound zip"),
        (zipped({"a.csv": CSV}, zipfile.ZIP_STORED).replace(b"21.0", b"91.0"), "not a sound zip"),
        (zipped({"a.xls": CSV}), "a.zip/a.xls is really plain text"),
    ],
    ids=range(8),
)
def test_other_zips_are_refused(content, cause, monkeypatch):
    monkeypatch.setattr(table_file, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(tf.TallyflyError, match=cause):
        columns(write("a.zip", content))


@pytest.mark.parametrize(
    ("content", "name", "truth"),
    [
        (CSV.replace(",", "\t"), "u.xls", "plain text.*.csv"),
        (CSV.encode("utf-16"), "u.xls", "plain text"),
        (CSV, "u.parquet", "plain text"),
        (CSV, "u.csv.gz", "plain text"),
        ("\ufeff\n<HTML><table><tr><td>age", "u.xls", "a web page"),
        ("<table border=1>".encode("utf-16"), "u.xls", "a web page"),
        ('<?xml version="1.0"?><Workbook>', "u.xls", "XML.*save it as .xlsx"),
        ('[{"age": 1, "y": "ill"}]', "u.csv", "JSON"),
        (gzip.compress(CSV.encode()), "u.csv", "compressed with gzip"),
        (bz2.compress(CSV.encode()), "u.csv.bz2", "compressed with bzip2"),
        (zipped({"a.csv": CSV}), "u.xlsx", "a zip.*.zip"),
        ("t.xlsx", "u.csv", "an Excel workbook.*.xlsx"),
        ("t.xlsx", "u.zip", "an Excel workbook"),
        ("t.parquet", "u.csv", "a Parquet file"),
        ("t.sav", "u.csv", "an SPSS file"),
        ("t.dta", "u.sav", "a Stata file"),
        ("t.xpt", "u.sas7bdat", "a SAS transport file"),
    ],
    ids=range(17),
)
def test_a_misnamed_file_is_called_what_it_is(content, name, truth):
    is_a_name = isinstance(content, str) and content.startswith("t.")
    with pytest.raises(tf.TallyflyError, match=f"{name} is really {truth}"):
        columns(write(name, saved(content) if is_a_name else content))


@pytest.mark.parametrize("first", ["PAR1", "PK", "BZh", "<5", "{a}", "html"])
def test_a_header_is_not_taken_for_a_signature(first):
    assert columns(write("t.csv", f"{first},b\n1,2\n")) == {first: ["1"], "b": ["2"]}


# More headings under the header

QUESTIONS = ["How old\nare you?", "Your CRP", "How do you feel?"]
IDS = ['{"ImportId":"QID1"}', '{"ImportId":"QID2"}', '{"ImportId":"QID3","timeZone":"Z"}']


def with_rows(extra, name):
    frame = pd.DataFrame([*extra, *ROWS[1:]], columns=ROWS[0])
    (frame.to_csv if name.endswith(".csv") else frame.to_excel)(name, index=False)
    return name


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize(
    ("extra", "which"),
    [
        ([QUESTIONS, IDS], "rows 2 to 3"),
        ([QUESTIONS], "row 2"),
        ([["years", "10^9/L", None]], "row 2"),
        ([QUESTIONS, ["(y)", "%", "-"]], "rows 2 to 3"),
    ],
)
def test_more_headings_are_skipped_and_named(extra, which, name):
    with pytest.warns(tf.TallyflyWarning, match=f"more headings in {which} "):
        assert_is_the_frame(with_rows(extra, name))
        (piece,) = open_table(name, Reading()).pieces([0])
    assert piece.fields[0].row_numbers[0] == 2 + len(extra)


def test_questions_above_texts_alone_are_skipped():
    name = write("t.csv", "Q1,Q2\nDo you smoke?,Are you well?\n" + "yes,no\nno,yes\n" * 4)
    with pytest.warns(tf.TallyflyWarning, match="Do you smoke"):
        assert columns(name)["Q1"] == ["yes", "no"] * 4


@pytest.mark.parametrize(
    "first",
    [["old", "high", "ill"], ["old", 3, "rare"], ["NA", ".", "rare"], ["-", "#DIV/0!", "rare"], [">89", "<1", "x"]],
)
def test_an_odd_first_row_of_data_is_kept(first):
    assert len(columns(with_rows([first], "t.csv"))["y"]) == 13


def test_a_private_reading_skips_no_row_for_what_others_hold():
    assert columns(with_rows([["years", "mg/L", None]], "t.csv"), reading=PRIVATE)["age"][0] == "years"
    with pytest.raises(tf.TallyflyError, match=r"more headings in rows 2 to 3.*delete them"):
        columns(with_rows([QUESTIONS, IDS], "t.csv"), reading=PRIVATE)
    for name in ("t.csv", "t.xlsx"):
        assert len(columns(with_rows([QUESTIONS, IDS], name), policy=LENIENT)["y"]) == 14
