"""The examples in the README, the tutorial and examples/ run as written."""

import glob
import re
import runpy
import shlex
import sys

import pytest
from birds import ok
from conftest import ROOT

import tallyfly as tf


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_readme(capsys):
    (code,) = blocks("README.md", "python")
    exec(code, {})
    assert float(capsys.readouterr().out) > 0.88


def test_the_readmes_study(tmp_path):
    runpy.run_path(str(ROOT / "examples/make_clinics.py"))
    (tmp_path / "schema.toml").write_text(*blocks("docs/tutorial.md", "toml"))
    for line in blocks("README.md", "sh")[1].replace("\\\n", "").splitlines():
        others = {"each keyholder": ("ethics", ["registry"]), "each hospital": ("north", ["south", "east"])}
        name, rest = next((names for role, names in others.items() if role in line), ("", []))
        for command in [line, *(line.replace(name, other) for other in rest)]:
            words = shlex.split(command, comments=True)[1:]
            ok(*(path for word in words for path in sorted(glob.glob(word)) or [word]))
    assert tf.load("model.tally").is_private_
    assert "east" in (tmp_path / "report.html").read_text("utf-8")


def test_the_explanation_sums_to_the_log_odds(capsys):
    (code,) = blocks("docs/additive.md", "python")
    exec(code, {})
    explained, decided = map(float, capsys.readouterr().out.split())
    assert explained == pytest.approx(decided)


def test_the_tutorial(tmp_path):
    runpy.run_path(str(ROOT / "examples/make_clinics.py"))
    (tmp_path / "schema.toml").write_text(*blocks("docs/tutorial.md", "toml"))
    commands = [shlex.split(line) for block in blocks("docs/tutorial.md", "sh") for line in block.splitlines()]
    outputs = {command[1]: ok(*command[1:]) for command in commands}
    assert "east has spent ε = 1," in outputs["score"].err
    assert float(re.search(r"ROC AUC\D+(0\.\d+)", outputs["report"].out)[1]) > 0.88
    assert "only from differentially private counts" in (tmp_path / "report.html").read_text("utf-8")
    assert (tmp_path / "predictions.csv").read_text().startswith("patient,prediction,p_readmitted")


def test_images_and_signals(capsys):
    (code,) = blocks("docs/images-and-signals.md", "python")
    exec(code, {})
    assert float(capsys.readouterr().out) > 0.96


def test_judging(capsys):
    (code,) = blocks("docs/judging.md", "python")
    exec(code, {})
    assert float(capsys.readouterr().out) >= 0.95


def test_sealing(capsys):
    (code,) = blocks("docs/sealing.md", "python")
    exec(code, {})
    assert float(capsys.readouterr().out) > 0.8


def test_updates(capsys):
    (code,) = blocks("docs/updates.md", "python")
    exec(code, {})
    assert capsys.readouterr().out == "25 25 50\n"


def test_the_swarm_agrees(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["swarm.py"])
    runpy.run_path(str(ROOT / "examples/swarm.py"), run_name="__main__")
    gossip, exported = capsys.readouterr().out.split("\n\n")
    *_, accuracy, with_new_class, agreeing = gossip.split()
    *_, accuracy_in_c, with_same_header = exported.split()
    assert float(accuracy) > 0.8 and float(accuracy_in_c) == pytest.approx(float(accuracy), abs=0.005)
    assert with_new_class == agreeing == with_same_header == "8"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {path}#{anchor}"
