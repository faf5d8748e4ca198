import re

from birds import ok
from typer.testing import CliRunner

from tallyfly.cli.app import app
from tallyfly.kernels.cpu.fly_sparse import sparse_winners


def test_the_merge_beats_every_party_and_equals_pooling():
    output = CliRunner().invoke(app, ["demo"], catch_exceptions=False).stdout
    alone, merged = ([float(x) for x in re.findall(rf"{who} .*? (0\.\d{{3}})", output)] for who in ("alone", "merged"))
    assert len(alone) == 8 and len(merged) == 2 and min(merged) > max(max(alone), 0.93)
    assert output.count("450 of 450") == 2


def test_warmup_compiles_the_kernels_of_rare_input_too():
    assert "The kernels are ready" in ok("warmup").err
    assert {str(signature[6].dtype) for signature in sparse_winners.signatures} == {"uint16", "uint32"}
