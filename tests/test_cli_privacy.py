import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from birds import ok, refused

SCHEMA = 'label = "ill"\nclasses = ["no", "yes"]\n[columns]\nage = { bounds = [0, 100] }\n'
SHARE = "share", "plan.json", "rows.csv", "--party"


@pytest.fixture(autouse=True)
def planned(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    age = np.random.default_rng(0).uniform(0, 100, 4000).round(1)
    people = [f"P{i // 4}" if i % 2 else f" p{i // 4}" for i in range(4000)]
    pd.DataFrame({"who": people, "age": age, "ill": np.where(age > 60, "yes", "no")}).to_csv("rows.csv", index=False)
    Path("schema.toml").write_text(SCHEMA)
    ok("plan", "--schema", "schema.toml", "--epsilon", 1, "--expected-rows", 4000, "-o", "plan.json")


def test_a_second_release_needs_a_budget():
    ok(*SHARE, "a", "--epsilon", 1, "-o", "a.share")
    ok(*SHARE, "a", "--epsilon", 1, "-o", "again.share")
    assert Path("a.share").read_bytes() == Path("again.share").read_bytes()
    second = *SHARE, "a", "--epsilon", 1, "--version", 1, "-o", "b.share"
    assert "budget of at least 2" in refused(*second) and not Path("b.share").exists()
    assert "has spent ε = 2" in ok(*second, "--budget", 2).err
    ok("merge", "plan.json", "a.share", "b.share", "-o", "m.tally")
    assert json.loads(ok("score", "m.tally", "rows.csv", "--json").out)["accuracy"] > 0.85


def test_a_person_is_protected_as_a_whole():
    assert "--rows-per-person" in refused(*SHARE, "a", "--epsilon", 1, "--person", "who", "-o", "a.share")
    result = ok(*SHARE, "a", "--epsilon", 1, "--person", "who", "--rows-per-person", 3, "-o", "a.share")
    assert "1,000 rows are left out" in result.err and "any one person" in result.err
    (party,) = json.loads(ok("inspect", "a.share", "--json").out)["parties"]
    assert party["privacy"]["rows_per_person"] == 3 and party["rows"] is None and party["epsilon_if_replaced"] == 2


def test_merge_shows_each_part_and_refuses_the_harmful():
    for party, *privacy in [("a", "--epsilon", 1), ("b", "--no-privacy"), ("c", "--epsilon", 1e-5, "--experiment")]:
        ok(*SHARE, party, *privacy, "-o", f"{party}.share")
    merge = "merge", "plan.json", "a.share", "b.share", "-o", "m.tally"
    assert "'c' brings far more noise" in refused(*merge, "c.share")
    assert "claims" in refused(*merge, "--max-rows", 100) and not Path("m.tally").exists()
    assert [party["part_of_noise"] for party in json.loads(ok(*merge, "--json").out)["parties"]] == [1, 0]
    assert "100.0%" in ok(*merge, "c.share", "--allow-noisy").out


@pytest.mark.parametrize(("separator", "doubtful"), [(";", "1.234"), ("\t", "1,234")])
def test_no_row_decides_how_another_is_read(separator, doubtful):
    Path("rows.csv").write_text(("age;ill\n" + f"{doubtful};no\n" * 30 + "3,5;yes\n").replace(";", separator))
    ok(*SHARE, "a", "--no-privacy", "--allow-outside", "age", "-o", "a.share")
    assert "--decimal" in refused(*SHARE, "a", "--epsilon", 1, "-o", "a.share")
    ok(*SHARE, "a", "--epsilon", 1, "--decimal", ",", "--allow-outside", "age", "-o", "a.share")


def test_leading_zeros_do_not_split_a_person():
    Path("rows.csv").write_text("who,age,ill\n" + "".join(f"0A{i},20,no\na{i},70,yes\n" for i in range(50)))
    error = refused(*SHARE, "a", "--epsilon", 1, "--person", "who", "--rows-per-person", 1, "-o", "a.share")
    assert "'0A0' and 'a0' may be one person's or two people's" in error


def test_no_cell_of_a_workbook_decides_the_type_of_another():
    for ages in ([True, False], [True, "n/a"]):
        pd.DataFrame({"age": ages, "ill": ["no", "yes"]}).to_excel("rows.xlsx", index=False)
        error = refused("share", "plan.json", "rows.xlsx", "--party", "a", "--epsilon", 1, "-o", "a.share")
        assert "'true' is not a number" in error
