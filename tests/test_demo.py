import re

from typer.testing import CliRunner

from tallyfly.cli.app import app


def test_the_merge_beats_every_party_and_equals_pooling():
    output = CliRunner().invoke(app, ["demo"], catch_exceptions=False).stdout
    alone, merged = ([float(x) for x in re.findall(rf"{who} .*? (0\.\d{{3}})", output)] for who in ("alone", "merged"))
    assert len(alone) == 8 and len(merged) == 2 and min(merged) > max(max(alone), 0.93)
    assert output.count("450 of 450") == 2
