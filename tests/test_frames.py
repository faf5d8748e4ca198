"""The quick ways to read, spread and encode a frame give what the plain ways give."""

import datetime
import warnings

import naive
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from cases import counts_of, seeds
from hypothesis import given, settings
from hypothesis import strategies as st

import tallyfly as tf
from tallyfly.devices import Cpu, terms
from tallyfly.planning.summary import SampleSummary
from tallyfly.planning.terms import table_terms
from tallyfly.rows.blocks import Rows
from tallyfly.rows.column import Column, ranked
from tallyfly.rows.column_rows import ColumnRows
from tallyfly.rows.labels import as_labels, class_numbers, classes_in
from tallyfly.tables import batches, inputs
from tallyfly.tables.few_rows import few_rows
from tallyfly.tables.formats import frames
from tallyfly.tables.formats.arrow_types import plain

equal = np.testing.assert_array_equal
DAYS = datetime.date(2020, 2, 29), datetime.date(1950, 1, 1)
# Each column, values that it usually holds, and odd ones.
COLUMNS = [
    (Column("age", "number", bounds=(0, 9)), [1, 2.5, -999, None], ["3,5", "x", np.inf, True, 2**70, np.float32(0.1)]),
    (Column("dose", "number", missing=("-999",)), [0, -999, 7, None], [-999.0, "?", np.nan, pd.NA]),
    (Column("ill", "boolean"), [True, False, None], [1, 0.0, -0.0, 2, "Yes", " no", "maybe"]),
    (Column("smokes", "boolean"), ["yes", "No", None], [True, "?", ""]),
    (Column.category("region", ["AS", "EU"], aliases={"Asia": "AS"}), ["AS", "EU", "asia", None], ["NA", "Mars", 1]),
    (Column.category("code", ["007", "1", "42"]), [1, 42, None], [7, "007", "07", "42.0", 42.0, 1.5, True]),
    (Column.category("id", ["1", str(2**53), str(2**53 + 1)]), [1, 1, 1], [2**53, 2**53 + 1, np.float32(2**53)]),
    (Column.category("dish", ["nan", "rice"]), ["rice", "nan", "rice"], [None, np.nan, pd.NA, 1]),
    (Column("seen", "date"), [*DAYS, None], ["2020-01-02", "3/4/2020", pd.Timestamp("2021-01-01 12:00"), pd.NaT, 5]),
]
FORMS = {
    "objects": lambda data: pd.DataFrame(data, dtype=object),
    "inferred": pd.DataFrame,
    "nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "arrow": lambda data: pd.DataFrame(data).convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda data: pd.DataFrame(data).astype("category"),
    "polars": lambda data: pl.DataFrame({name: frames.array_of(np.array(own, object)) for name, own in data.items()}),
}


def outcome(read):
    """The features or the refusal, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            rows = read()
            found = repr(rows.block(slice(0, len(rows))).astype(float).tolist()), rows.is_guessed
        except tf.TallyflyError as error:
            found = repr(error)
    return found, [str(warning.message) for warning in caught]


@st.composite
def tables(draw):
    chosen = draw(st.lists(st.sampled_from(COLUMNS), min_size=1, unique_by=lambda each: each[0].name))
    n_rows = draw(st.sampled_from([1, 1, 2, 6, 19]))
    with_odd_values = draw(st.sampled_from(chosen))
    data = {}
    for column, usual, odd in chosen:
        values = usual + odd if column is with_odd_values[0] else usual
        data[column.name] = draw(st.lists(st.sampled_from(values), min_size=n_rows, max_size=n_rows))
    form = draw(st.sampled_from(list(FORMS.values())))
    return form(data), ranked([column for column, _, _ in reversed(chosen)])


@settings(max_examples=5 * settings().max_examples)
@given(tables())
def test_a_few_rows_are_read_as_their_table_would_be(table):
    frame, columns = table
    expected = outcome(lambda: batches.rows_in_memory(frame, columns))
    if few_rows(frame, list(frame.columns), columns) is not None:
        assert outcome(lambda: inputs.as_rows(frame, columns)) == expected


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("n_rows", [1, 3])
def test_usual_values_need_no_table(form, n_rows):
    frame = form({column.name: usual[:n_rows] for column, usual, _ in COLUMNS})
    assert few_rows(frame, list(frame.columns), tuple(column for column, _, _ in COLUMNS)) is not None


@settings(max_examples=3 * settings().max_examples)
@given(tables())
def test_fields_that_are_kept_coded_are_read_as_if_written_out(table):
    frame, columns = table
    coded = outcome(lambda: batches.rows_in_memory(frame, columns))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frames, "_objects_recur", lambda objects: True)
        assert outcome(lambda: batches.rows_in_memory(frame, columns)) == coded
        patch.setattr(frames, "_stored", lambda values: plain(frames.array_of(values)))
        assert outcome(lambda: batches.rows_in_memory(frame, columns)) == coded


@pytest.mark.parametrize("n_rows", [1, 30])
@pytest.mark.parametrize("n_columns", [1, 2])
@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_infinity_gets_one_cause_and_remedy_however_a_frame_is_read(n_rows, n_columns, infinity):
    frame = pd.DataFrame({"age": [infinity] * n_rows, "region": "EU"})
    columns = Column("age", "number"), Column.category("region", ["AS", "EU"])
    refusal, _ = outcome(lambda: inputs.as_rows(frame, columns[:n_columns]))
    assert "row 0, column 'age'" in refusal and "is infinity; use NaN for a missing value" in refusal


ODD_FRAMES = {
    "a long code beside a float": lambda: pd.DataFrame({"id": [2**53 + 1], "age": [2.5]}),
    "a long code in float32": lambda: pd.DataFrame({"id": np.float32([2**53])}),
    "minus zero after zero": lambda: pd.DataFrame({"ill": [0.0, -0.0]}),
    "a far date": lambda: pd.DataFrame({"seen": np.array([10**15], "M8[s]")}),
    "a fine date": lambda: pd.DataFrame({"seen": np.array([-1500], "M8[ns]")}),
    "NaN that is no null": lambda: pl.DataFrame({"dish": [np.nan]}),
    "no lists": lambda: pl.DataFrame({"age": [None]}, {"age": pl.List(pl.Int64)}),
}


@pytest.mark.parametrize("make", ODD_FRAMES.values(), ids=ODD_FRAMES)
def test_odd_types_are_read_alike_in_a_request_and_in_a_table(make):
    frame = make()
    columns = tuple(column for column, _, _ in COLUMNS if column.name in frame.columns)
    assert outcome(lambda: inputs.as_rows(frame, columns)) == outcome(lambda: batches.rows_in_memory(frame, columns))


@pytest.mark.skipif(not hasattr(pl, "Int128"), reason="this Polars has no such type")
def test_the_widest_integers_of_polars_are_numbers():
    frame = pl.DataFrame({"count": range(30)}, {"count": pl.Int128})
    for columns in (None, (Column("count", "number"),)):
        equal(inputs.as_rows(frame, columns).block(slice(0, 30)).ravel(), np.arange(30))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_long_frame_is_read_on_threads_as_its_rows_are_one_by_one(form):
    picks = np.random.default_rng(0).integers(0, 3, 9000)
    usual = [(column, values[-3:]) for column, values, _ in COLUMNS]
    columns = tuple(column for column, _ in usual)
    short = form({column.name: values for column, values in usual})
    long = short.iloc[picks] if hasattr(short, "iloc") else short[picks]
    equal(inputs.as_rows(long, columns, n_threads=3).values, inputs.as_rows(short, columns).values[:, picks])


def test_categories_that_no_row_has_bear_on_nothing():
    frame = pd.DataFrame({"weight": pd.Categorical(["1.250"] * 30, ["0,5", "heavy", "1.250"])})
    rows = inputs.as_rows(frame, (Column("weight", "number"),))
    assert rows.values.tolist() == [[1.25] * 30]
    assert not rows.is_guessed


def random_rows(seed, n_rows):
    """Of columns that are not listed in the encoder's order; and their features as listed, worked out plainly."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([0, 0, 1, 2, 5, 40], rng.integers(1, 7))
    names = rng.permutation(list("abcdefg"))
    columns = [
        Column.category(name, [f"c{i}" for i in range(size)]) if size else Column(name, "number")
        for name, size in zip(names.tolist(), sizes, strict=False)
    ]
    values = np.array([rng.integers(0, size, n_rows) if size else rng.normal(size=n_rows).round(1) for size in sizes])
    values = np.where(rng.random(values.shape) < rng.choice([0, 0.1]), np.nan, values)
    features = []
    for own, size in zip(values, sizes, strict=True):
        features += [np.where(np.isnan(own), np.nan, own == code) for code in range(size)] or [own]
    return ColumnRows(values, ranked(columns)), np.transpose(features)


@given(seeds)
def test_categories_are_spread_into_any_of_their_features(seed):
    rows, listed = random_rows(seed, 30)
    equal(rows.as_listed(), listed)
    rng = np.random.default_rng(seed)
    picked = rng.integers(0, 30, 9)
    features = rng.permutation(rows.n_features)[: rng.integers(1, rows.n_features + 1)]
    whole = rows.block(slice(0, 30))
    equal(rows.block(picked, features), whole[np.ix_(picked, features)])
    equal(rows.subset(picked).block(slice(2, 9)), whole[picked[2:]])


@given(seeds, st.sampled_from([tf.WiSARDClassifier, tf.FlyNNClassifier, tf.AdditiveClassifier]))
def test_columns_count_and_score_as_their_features_do(seed, family):
    rows, listed = random_rows(seed, 150)
    y = np.arange(150) % 3
    if rows.are_all_alike():
        return
    by_columns = family(random_state=seed).fit(rows, y)
    by_features = by_columns.plan_.estimator().fit(listed, y)
    assert by_columns.model_.moments.digest() == by_features.model_.moments.digest()
    assert counts_of(by_columns) == counts_of(by_features)
    equal(by_columns.decision_function(rows), by_columns.decision_function(listed))
    np.testing.assert_allclose(by_columns.explain(rows), by_columns.explain(listed), atol=1e-12)


WIRINGS = [
    {"n_rams": 1, "tuple_size": 2},
    {"n_rams": 40, "tuple_size": 35, "memory": "dict"},
    {"n_rams": None, "resolution": 300, "thermometer": "linear"},
    {"n_rams": 9, "memory": "count-min", "ignore_zero": True},
]


@given(seeds, st.sampled_from(WIRINGS))
def test_columns_get_the_cells_of_their_features(seed, wiring):
    rows, _ = random_rows(seed, 200)
    if rows.are_all_alike():
        return
    model = tf.WiSARDClassifier(random_state=seed, additive=False, **wiring)
    circuit = model.fit(rows, np.arange(200) % 2).plan_.circuit
    spread = Rows(rows.block(slice(0, 200)), rows.dtype)
    for span in (slice(0, 200), slice(7, 135), slice(199, 200)):
        equal(Cpu(2).encode(circuit, rows, span), Cpu(2).encode(circuit, spread, span))


@given(seeds, st.sampled_from([1, 64, 150]), st.sampled_from([1, 2, 4, 9]))
def test_curves_score_rows_as_their_terms_would(seed, n_rows, n_classes):
    rows, _ = random_rows(seed, n_rows)
    encoder = table_terms(SampleSummary(rows, 0, 1), 5, is_private=False)
    features = rows.block(slice(0, n_rows))
    expected = naive.curve_terms(features, encoder)
    weights = np.random.default_rng(seed).normal(size=(encoder.n_terms, n_classes))
    for given_rows in (rows, Rows(features, features.dtype)):
        equal(terms.terms_of(encoder.circuit(), given_rows, slice(0, n_rows)), expected)
        scores = np.ones((n_rows, n_classes))
        terms.add_scores(encoder.circuit(), weights, given_rows, slice(0, n_rows), scores)
        np.testing.assert_allclose(scores, 1 + expected @ weights, atol=1e-11)


@pytest.mark.parametrize("dtype", [object, "string", "category", pd.ArrowDtype(pa.string())])
def test_many_labels_of_any_type_get_their_classes(dtype):
    texts = [f"class {i % 3}" for i in range(200)]  # equal, but each an object of its own
    labels = as_labels(pd.Series(texts, dtype=dtype), 200)
    assert classes_in(labels) == ("class 0", "class 1", "class 2")
    equal(class_numbers(labels, classes_in(labels)), np.arange(200) % 3)
    with pytest.raises(tf.TallyflyError):
        classes_in(as_labels(pd.Series([*texts, None], dtype=dtype), 201))


@given(seeds, st.sampled_from([3, 150]))
def test_counting_categories_summarises_them_as_their_features_would(seed, n_rows):
    rows, _ = random_rows(seed, n_rows)
    coded = SampleSummary(rows, 0, 1)
    spread = SampleSummary(Rows(rows.block(slice(0, n_rows)), rows.dtype), 0, 1)
    cuts = spread.quantile_cuts(5)
    equal(coded.quantile_cuts(5), cuts)
    equal(coded.ranges, spread.ranges)
    equal(coded.medians, spread.medians)
    equal(coded.missing_parts, spread.missing_parts)
    np.testing.assert_allclose(coded.moments, spread.moments, atol=1e-12)
    trial = np.arange(n_rows), cuts, np.arange(n_rows, dtype=np.int32) % 3, 3
    np.testing.assert_allclose(coded.gains(*trial), spread.gains(*trial), atol=1e-9)


def test_a_far_value_among_many_rows_is_named():
    frame = pd.DataFrame({"age": np.arange(3000.0) % 50, "sex": ["f", "m", None] * 1000})
    model = tf.AdditiveClassifier().fit(frame, frame["age"] > 20)
    frame.loc[2999, "age"] = 9000
    with pytest.warns(tf.TallyflyWarning, match="'age' has the value 9000, far outside"):
        model.predict(frame)


@pytest.mark.parametrize("nothing", [np.nan, pd.NA, pd.NaT])
def test_one_row_of_another_type_does_not_turn_no_value_into_a_category(nothing):
    columns = {"dish": {"categories": ["rice", "1", str(nothing)]}}
    plan = tf.make_plan(tf.WiSARDClassifier(), schema={"label": "y", "classes": [0, 1], "columns": columns})
    for last in "1", 1:
        frame = pd.DataFrame({"dish": pd.Series([nothing, *["rice"] * 30, last], dtype=object)})
        assert np.isnan(batches.rows_in_memory(frame, plan.columns).values[0, 0])
