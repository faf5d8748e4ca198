"""The files of a node's and a coordinator's settings."""

import re
from pathlib import Path

import pytest

import tallyfly as tf
from tallyfly.engines.flower.node_config import NodeConfig
from tallyfly.engines.flower.run_config import RunConfig
from tallyfly.sums.privacy import Privacy

NODE = 'party = "a"\ntable = "a.csv"\ncolumns = ["age"]\n'
RUN = 'plan = "plan.json"\noutput = "m.tally"\n'
LISTENER = '[network]\nlisten = "localhost:1"\ncertificate = "c"\nkey = "k"\n'


@pytest.fixture
def load(tmp_path):
    def load(kind, text, *arguments):
        (tmp_path / "s.toml").write_text(text, "utf-8-sig")
        return kind.load(tmp_path / "s.toml", *arguments)

    return load


def test_a_nodes_paths_are_relative_to_its_file_and_names_need_no_quotes(load, tmp_path):
    private = 'epsilon = 1\nbudget = 2\nperson = "who"\nledger = "~/spent"\nclasses = [0, 1.5]\n'
    reading = '[reading]\nseparator = "tab"\nmissing = [-999]\n'
    network = '[network]\ncoordinator = "host:1"\nroot_certificate = "c.crt"\nkey = "keys/a"\n'
    config = load(NodeConfig, NODE + private + reading + network)
    assert config.table == tmp_path / "a.csv"
    assert config.network.key == tmp_path / "keys/a"
    assert config.ledger == Path.home() / "spent"
    assert config.classes == ("0", "1.5")
    assert (config.reading.separator, config.reading.missing) == ("\t", ("-999",))
    assert config.privacy == Privacy(1.0, 0.0, 1)
    assert config.max_counts < load(NodeConfig, NODE).max_counts


def test_a_runs_defaults_follow_from_its_other_settings(load, tmp_path):
    config = load(RunConfig, RUN + LISTENER + '[network.nodes]\nnorth = "n.pub"', ("here",))
    assert config.received == tmp_path / "m.tally.received"
    assert config.network.nodes == {"north": tmp_path / "n.pub"}
    assert config.parties == ("north", "here")
    assert config.quorum == 2


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        (NodeConfig, "party = ", "is not TOML"),
        (NodeConfig, 'table = "a.csv"', "lacks the field 'party'"),
        (NodeConfig, 'prty = "a"\nversion = "x"', "unknown field 'prty' (did you mean 'party'?)"),
        (NodeConfig, NODE + "version = true", "version must be a whole number, not True"),
        (NodeConfig, NODE + "label = 1", "label must be text or left out, not 1"),
        (NodeConfig, NODE + "budget = inf", "budget must be finite"),
        (NodeConfig, NODE + "delta = 1", "delta must be below 1, not 1.0"),
        (NodeConfig, NODE + "classes = [1, []]", "classes[1] must be text or"),
        (NodeConfig, NODE + "[reading]\ninfer = true", "reading has the unknown field 'infer'"),
        (NodeConfig, NODE + '[network]\nkey = "k"', "network lacks the field 'coordinator'"),
        (RunConfig, 'plan = "p"', "lacks the field 'output'"),
        (RunConfig, RUN, "it needs parties"),
        (RunConfig, RUN + "timeout = 0", "timeout must be above 0"),
        (RunConfig, 'output = "m"\nmodel = "tree"', "model must be 'wisard' or"),
        (RunConfig, RUN + LISTENER, "must give each party's public key"),
        (RunConfig, RUN + LISTENER.replace(":1", ""), "must be HOST:PORT"),
        (RunConfig, RUN + LISTENER + "[network.nodes]\na = 1", "network.nodes['a'] must be text"),
        (RunConfig, 'plan = "p"\noutput = "./p"\nmin_parties = 1', "would overwrite the plan"),
    ],
)
def test_a_refusal_names_the_file_and_the_setting(load, kind, text, message):
    with pytest.raises(tf.TallyflyError, match=rf"s\.toml: .*{re.escape(message)}"):
        load(kind, text)
