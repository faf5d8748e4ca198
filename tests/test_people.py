"""Whose rows they are: ids that may be one person's, people who repeat, and rows held out."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import tallyfly as tf
from tallyfly.jobs.folders import FilePart, FolderBatches
from tallyfly.rows.arrays import array_rows
from tallyfly.rows.people import admit, person_key, person_spelling
from tallyfly.tables import repeats
from tallyfly.tables.batches import Batches
from tallyfly.tables.columns import identifiers
from tallyfly.tables.columns.policy import LENIENT, STRICT
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.holdout import NEWEST_HASHING, Holdout
from tallyfly.tables.selection import Selection

pytestmark = pytest.mark.filterwarnings("ignore::tallyfly.errors.TallyflyWarning")


def plan_for(**columns):
    return tf.make_plan(tf.WiSARDClassifier(), schema={"label": "y", "classes": [0, 1], "columns": columns})


PLAN = plan_for(x={"bounds": [0, 1e6]})
SPELLINGS = ["aB3", "Ab3", "0ab3", "7"]


def counted(frame, most, policy):
    """The x of each row that is counted, when the table comes in two batches."""
    people = None
    found = set()
    for batch in Batches.open(frame, PLAN, selection=Selection("who"), policy=policy).unjudged():
        for half in (batch.subset(slice(2)), batch.subset(slice(2, None))):
            admission = admit(people, people is None, half.persons, most, half.X)
            found.update(admission.of(half.X.values[0]))
            people = admission.commit()
    return found


@pytest.mark.parametrize("policy", [STRICT, LENIENT], ids=["strict", "lenient"])
@given(ids=st.lists(st.sampled_from(SPELLINGS), min_size=1, max_size=9), most=st.integers(1, 4))
@example(ids=["aB3", "aB3", "Ab3", "Ab3"], most=2)
@example(ids=["aB3", "Ab3", "aB3", "Ab3"], most=3)
@example(ids=["aB3", "Ab3", "0ab3", "0ab3", "0ab3"], most=3)
def test_a_person_moves_at_most_their_rows_whichever_spellings_are_theirs(policy, ids, most):
    frame = pd.DataFrame({"who": ids, "x": range(len(ids)), "y": 0})
    people = [["7"], *(group for n in (1, 2, 3) for group in combinations(SPELLINGS[:3], n))]
    try:
        whole = counted(frame, most, policy)
    except tf.InvalidValueError as error:
        assert policy is STRICT and "one person's or two people's" in str(error)
        return
    for person in people:
        try:
            without = counted(frame[~frame.who.isin(person)], most, policy)
        except tf.InvalidValueError:
            assert policy is STRICT
        else:
            assert len(whole ^ without) <= most


@given(ids=st.lists(st.sampled_from(SPELLINGS), min_size=1, max_size=12), most=st.integers(1, 4))
def test_a_run_of_rows_is_admitted_as_its_rows_are_one_by_one(ids, most):
    def outcome(batches):
        people = None
        counted = []
        for batch in batches:
            try:
                admission = admit(people, True, batch, most, array_rows(np.zeros((len(batch), 1))))
            except tf.InvalidValueError as error:
                return str(error)
            counted += [row in admission.kept for row in range(len(batch))]
            people = admission.commit()
        return counted, people.held

    assert outcome([ids]) == outcome([[person] for person in ids])


def test_doubtful_ids_are_refused_and_leave_the_model_as_it_was():
    model = PLAN.estimator().fit([[1], [2]], [0, 1], groups=["aB3", "c"], rows_per_person=1)
    with pytest.raises(tf.TallyflyError, match="'aB3' and 'Ab3'"):
        model.partial_fit([[3], [4]], [0, 1], groups=["d", "Ab3"])
    assert model.partial_fit([[3], [4]], [0, 1], groups=["d", "aB3"]).class_count_.sum() == 3


def test_what_saving_adds_to_an_id_makes_no_doubt():
    ids = [7, 7.0, " 7", "7.0", "7,00", 10**17, 1e17]
    assert admit(None, True, ids, 1, array_rows(np.zeros((7, 1)))).kept.tolist() == [0, 5]


@pytest.mark.parametrize(("person", "key"), [("007", "7"), (" AB. ", "ab"), ("1.50", "1.5"), ("0A1", "a1"), (0, "0")])
def test_a_persons_key_is_part_of_the_formats(person, key):
    assert person_key(person_spelling(person)) == key


def repeated(source, plan=PLAN):
    batches = Batches.open(source, plan, selection=Selection(seek_people=True))
    list(batches)
    return batches.report.repeated_people


@pytest.mark.parametrize("name", ["patient", "Subject", "MRN", "patient_id", "PatientNo", "USUBJID", "id_patient"])
def test_a_column_in_which_people_repeat_is_found(name):
    frame = pd.DataFrame({name: [f"P{i // 20}" for i in range(200)], "x": 1, "y": 0})
    found = repeated(frame)
    assert (found.column, found.n_people, found.n_rows, found.most_rows) == (name, 10, 200, 20)
    assert repeated(frame.assign(**{name: [*range(190), *[None] * 10]})) is None


def test_other_columns_that_repeat_are_not_people():
    frame = pd.DataFrame({"student": ["yes", "no"] * 50, "site_id": 3, "patient_age": 40, "mrn": "NA", "x": 1, "y": 0})
    assert repeated(frame) is None


def test_people_repeat_across_the_files_of_a_folder(tmp_path):
    frame = pd.DataFrame({"patient": np.arange(50), "x": 1, "y": 0})
    frame.assign(patient=frame.patient.map("{:03}".format)).to_csv(tmp_path / "a.csv", index=False)
    frame.astype({"patient": float}).rename(columns=str.upper).to_parquet(tmp_path / "b.parquet")
    parts = [FilePart(path, Reading(), Selection(seek_people=True), None) for path in sorted(tmp_path.iterdir())]
    batches = FolderBatches(parts, PLAN, "both")
    list(batches)
    report = pickle.loads(pickle.dumps(batches.report))
    assert str(report.repeated_people) == "column 'patient' names 50 people in 100 rows, some of them 2 times"


def test_repeats_are_estimated_from_a_sample_of_many_people(monkeypatch):
    monkeypatch.setattr(repeats, "MOST_KEPT", 500)
    ids = pa.array(np.random.default_rng(0).permutation(30_000) // 3)
    found = repeats.Repeats("id")
    for start in range(0, len(ids), 7000):
        found = found.including(ids[start : start + 7000])
    assert (len(found.hashes), found.n_people, found.most_rows) == (500, 10_000, 3)


def held_out(source, plan, hashing, person=None):
    selection = Selection(person, Holdout(0.3, True, hashing), carry=["n"])
    return [int(n) for batch in Batches.open(source, plan, selection=selection) for n in batch.carried[0]]


def test_saving_as_float32_or_a_workbook_moves_no_row(tmp_path):
    rng = np.random.default_rng(0)
    n = 300
    single = rng.random(n, np.float32)
    numbers = {
        "x": rng.normal(size=n),
        "large": rng.integers(2**24, 2**60, n),
        "halfway": (single.astype(float) + np.nextafter(single, np.float32(2))) / 2,
        "tiny": -rng.random(n) * 1e-60,
    }
    seen = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 10**7, n), "s")
    frame = pd.DataFrame({"n": range(n), **numbers, "seen": seen, "y": 0})
    plan = plan_for(**{name: {"bounds": [-9, 2e18]} for name in numbers}, seen={"bounds": ["2021-01-01", "2022-01-01"]})
    narrow = frame.astype(dict.fromkeys(numbers, np.float32))
    narrow.to_parquet(tmp_path / "narrow.parquet")
    narrow.to_csv(tmp_path / "narrow.csv")
    frame.to_excel(tmp_path / "t.xlsx")
    frame.to_csv(tmp_path / "digits.csv", float_format="%.15g")
    expected = held_out(frame, plan, NEWEST_HASHING)
    assert 60 < len(expected) < 120
    for path in tmp_path.iterdir():
        assert held_out(path, plan, NEWEST_HASHING) == expected, path.name


def test_each_way_of_splitting_is_part_of_the_formats():
    frame = pd.DataFrame({"n": range(20), "x": np.arange(20) / 7, "who": [f"0P{i}" for i in range(20)], "y": 0})
    assert held_out(frame, PLAN, "exact") == [4, 7, 8, 15, 16]
    assert held_out(frame, PLAN, "float32") == [3, 6, 7, 9, 15, 18]
    assert held_out(frame, PLAN, "exact", "who") == held_out(frame, PLAN, "float32", "who") == [2, 4, 7, 10, 15, 16]


def test_ids_that_have_lost_digits_cannot_split_a_table():
    frame = pd.DataFrame({"n": range(20), "x": 1, "who": np.arange(20, dtype=np.float32) + 10**8, "y": 0})
    with pytest.raises(tf.TallyflyError, match=r"row 0, column 'who'.*may have been rounded"):
        held_out(frame, PLAN, NEWEST_HASHING, "who")


@pytest.mark.parametrize(
    "name", ["patient_nbr", "email", "full_name", "uuid", "study_id", "donor_id", "Patient Hospital No", "hashed_mrn"]
)
def test_people_are_known_by_many_names(name):
    assert identifiers.names_people(name)


@pytest.mark.parametrize(
    "name", ["number of children", "num_patients", "site_id", "hospital", "patient_age", "zip code"]
)
def test_other_names_are_not_peoples(name):
    assert not identifiers.names_people(name)


def test_a_survey_of_few_rows_holds_no_id_whatever_the_order_of_its_name():
    ids = {name: range(1001, 1013) for name in ("number_nhs", "number_patient", "no_record", "patient_nbr")}
    frame = pd.DataFrame(ids | {"contact": [f"07700 9001{i:02}" for i in range(12)], "age": [30, 41, 52] * 4})
    with pytest.warns(tf.TallyflyWarning):
        assert [profile.name for profile in tf.survey(frame).profiles if not profile.left_out] == ["age"]


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_limiting_people_keeps_the_order_of_the_features(form):
    frame = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["weight", "age"])
    y = np.array(frame["age"] > 0.5, int)
    plan = tf.make_plan(tf.AdditiveClassifier(), surveys=[tf.survey(frame, y)])
    assert [column.rank for column in plan.columns] == [1, 0]
    model = plan.estimator().fit(frame, y)
    limited = model.score_file(form(frame), y, "north", None, groups=np.arange(200) // 2, rows_per_person=1)
    assert limited.to_bytes() == model.score_file(frame[::2], y[::2], "north", None).to_bytes()


VISITS = pd.DataFrame({"patient_id": np.arange(600) // 3, "x": np.arange(600) % 2, "y": np.arange(600) % 2})
PRIVATE = {"epsilon": 5.0, "allow_noisy": True}
NOT_HIDDEN = "'patient_id' of X names some people more than once"


def small_plan(model):
    schema = {"columns": {"x": {"bounds": [0, 1]}}}
    if not isinstance(model, tf.FlyBloomFilter):
        schema |= {"label": "y", "classes": [0, 1]}
    return tf.make_plan(model, schema=schema, epsilon=5.0, expected_rows=6000)


@pytest.mark.parametrize("model", [tf.WiSARDClassifier(), tf.FlyBloomFilter()])
def test_a_private_share_of_a_frame_does_not_leave_people_bare(model):
    plan = small_plan(model)
    fitted = plan.estimator().fit(VISITS, VISITS.y)
    visit_by_visit = plan.estimator().fit(VISITS[::3], VISITS.y[::3]).partial_fit(VISITS[1::3], VISITS.y[1::3])
    plain = tf.PlainModel(plan).partial_fit(VISITS, VISITS.y)
    for local in (fitted, visit_by_visit, plain, tf.load(fitted.to_bytes())):
        with pytest.raises(tf.errors.InvalidValueError, match=NOT_HIDDEN):
            local.share("north", **PRIVATE)
    assert not tf.Ledger().releases()
    assert fitted.share("north", epsilon=None).parties == ("north",)
    assert fitted.share("north", protect_rows=True, **PRIVATE).is_private
    assert fitted.fit(VISITS[::3], VISITS.y[::3]).share("south", **PRIVATE).is_private
    by_person = plan.estimator().fit(VISITS, VISITS.y, groups=VISITS.patient_id, rows_per_person=2)
    assert by_person.share("east", **PRIVATE).is_private


@pytest.mark.filterwarnings("ignore")
def test_a_private_score_file_of_a_frame_does_not_leave_people_bare():
    model = small_plan(tf.WiSARDClassifier()).estimator().fit(VISITS[["x"]], VISITS.y)
    with pytest.raises(tf.errors.InvalidValueError, match=NOT_HIDDEN):
        model.score_file(VISITS, VISITS.y, "north", epsilon=1.0)
    assert model.score_file(VISITS, VISITS.y, "north", epsilon=1.0, protect_rows=True).is_private


def test_people_repeat_across_partitions():
    dd = pytest.importorskip("dask.dataframe")
    from tallyfly.engines import dask as tfd

    visits = pd.concat([VISITS[visit::3] for visit in range(3)], ignore_index=True)
    fitted = tfd.fit(small_plan(tf.WiSARDClassifier()), dd.from_pandas(visits, npartitions=3), "y")
    with pytest.raises(tf.errors.InvalidValueError, match=NOT_HIDDEN):
        fitted.share("north", **PRIVATE)


def test_a_split_by_row_names_the_people_whom_it_divides():
    visits = VISITS.assign(x=np.linspace(0, 1, len(VISITS)))
    holdout = Holdout(0.3, True, NEWEST_HASHING)
    plan = small_plan(tf.WiSARDClassifier())
    batches = Batches.open(visits, plan, selection=Selection(holdout=holdout))
    with pytest.warns(tf.TallyflyWarning, match="200 people in 600 rows.*both sides.*person='patient_id'"):
        list(batches)
    batches.report.require_one_row_each("X")  # only a private release asks for that
    by_person = Batches.open(visits, plan, selection=Selection("patient_id", holdout))
    list(by_person)
    assert by_person.report.repeated_people is None
