"""What a keyholder refuses, and that its key and ledger let nothing be opened twice."""

import multiprocessing
import os
import pickle
import shutil
import signal
import sqlite3
import stat
import sys
import tracemalloc
from dataclasses import replace
from unittest import mock

import pytest
from consortium import NO_NOISE, PARTIES, PRIVACY, Consortium, flipped, with_seal

import tallyfly as tf
from tallyfly.base import container, records
from tallyfly.sharing.sealing import keyholder
from tallyfly.sums.privacy import Privacy

pytestmark = pytest.mark.filterwarnings("ignore:the rows are too few", "ignore:.*fork", "ignore:with no noise")
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="it forks")


@pytest.fixture
def group():
    return Consortium()


@pytest.fixture
def saved(group, tmp_path):
    group.a.save(tmp_path / "a.key")
    return tmp_path / "a.key"


def test_a_bad_list_is_refused_with_nothing_opened(group):
    north, south, east = group.shares()
    conditions = east.seal.conditions
    other_plan = group.new_plan(max_total_rows=777_777)
    tally_alone = {"payload": "tally", "layout": group.plan.layout}
    with mock.patch("secrets.token_bytes", lambda n: bytes(n)):
        same_seeds = [group.crafted("west"), group.crafted("east")]
    for more, why in [
        ([north], "'north' is given twice"),
        ([group.share("north", version=1, budget=2)], "'north' is not that party's only one"),
        ([group.crafted("North")], "'North' is not that party's only one"),
        (same_seeds, "same seed"),
        ([with_seal(north, origin=replace(north.seal.origin, party="west"))], "'west'.* does not open"),
        ([with_seal(east, origin=replace(east.seal.origin, version=3))], "does not open"),
        ([with_seal(east, data=flipped(east.seal.data, 63))], "does not open"),
        ([with_seal(east, conditions=replace(conditions, privacy=Privacy(9.0, 1e-6)))], "differs .* in its privacy"),
        ([group.share("east", plan=other_plan, budget=2)], "another plan"),
        ([group.crafted("east", request="round 1")], "the request that it answers"),
        ([group.crafted("east", **tally_alone)], "its kind of sums"),
        ([group.share("east", ledger=False)], "whether it is an experiment"),
    ]:
        with pytest.raises(tf.MergeError, match=why):
            group.a.unseal(group.plan, [each.to_bytes() for each in [north, south, *more]])
    assert group.merged([north, south, east]).is_private_


def test_an_envelope_opens_only_under_what_it_was_bound_to(group):
    share = group.share("north")
    weaker = replace(group.plan, protection=replace(group.plan.protection, privacy=Privacy(20.0, 1e-6)))
    conditions = share.seal.conditions
    moved = type(conditions).of_counts(weaker, experiment=False)
    for plan, changed in [
        (weaker, moved),
        (group.plan, replace(conditions, experiment=True)),
        (group.plan, replace(conditions, request="x", privacy=Privacy(20.0))),
    ]:
        envelopes = tf.Envelopes(changed, (share.seal.origin,), share.seal.data)
        with pytest.raises(tf.MergeError, match="does not open"):
            group.a.unseal(plan, envelopes.to_bytes())
    with pytest.raises(tf.MergeError, match="differs from the plan in its privacy"):
        group.a.unseal(group.plan, group.crafted("north", privacy=None))
    with pytest.raises(tf.MergeError, match="asks for no noise"):
        group.a.unseal(group.plan, group.crafted("north", privacy=None, request="x"))
    with pytest.raises(tf.InvalidValueError, match="not one of this plan's keyholders"):
        tf.Key.generate("ethics").unseal(group.plan, share)
    with pytest.raises(tf.MergeError, match="no sealed shares"):
        group.a.unseal(group.plan, [])


def reencoded(share):
    """With its header spelled another way, and the other keyholder's envelope spoiled."""
    opened = container.unwrap(with_seal(share, data=flipped(share.seal.data, 150)).to_bytes())
    header = records.parse(container._expand(opened.packed_header, 10**6))
    header["conditions"]["experiment"] = False
    return container.wrap(opened.kind, dict(reversed(header.items())), opened.payload)


def test_a_seed_is_opened_in_one_sum_only(group, tmp_path):
    north, south, east = group.shares()
    answer = group.a.unseal(group.plan, [north, south])
    group.a.save(tmp_path / "a.key")
    for key in (group.a, tf.Key.load(tmp_path / "a.key")):
        assert key.unseal(group.plan, [south, north]).to_bytes() == answer.to_bytes()
        assert key.unseal(group.plan, [reencoded(south), north]).values == answer.values
        for others in ([north], [north, south, east], [east, reencoded(south)]):
            for attempt in (key.unseal, key.check):
                with pytest.raises(tf.MergeError, match=r"'(nor|sou)th' was opened before"):
                    attempt(group.plan, others)
    assert group.a.unseal(group.plan, [east]).n_parties == 1


def test_a_check_opens_nothing(group):
    shares = group.shares()
    assert group.a.check(group.plan, shares) == group.b.check(group.plan, shares[::-1])
    assert group.a.check(group.plan, shares[:2]) == group.a.unseal(group.plan, shares[:2]).list_digest


def test_too_few_parties_are_refused():
    group = Consortium(min_parties=3)
    with pytest.raises(tf.MergeError, match="fewer than 3 parties"):
        group.a.unseal(group.plan, group.shares("north", "south"))
    assert group.merged(group.shares()).is_private_


def test_with_no_noise_no_party_is_invented_or_told_by_a_difference():
    group = Consortium(privacy=NO_NOISE)
    north = group.share("north")
    for invented, why in [
        (group.crafted("west", key=tf.Key.generate("west")), "not from one of the parties"),
        (group.crafted("south", key=tf.Key.generate("south")), "signed by another"),
        (group.crafted("south"), "not signed"),
    ]:
        with pytest.raises(tf.MergeError, match=why):
            group.a.unseal(group.plan, [north, invented])
    with pytest.raises(tf.MergeError, match="fewer than 2"):
        group.a.unseal(group.plan, [north])
    group.answers(group.shares())
    with pytest.raises(tf.MergeError, match="the same parties or none in common"):
        group.a.unseal(group.plan, group.shares("north", "south", version=1))
    assert group.merged(group.shares(version=1)).model_.n_rows == 2100
    assert group.new_plan(min_parties=None).protection.min_parties == len(PARTIES)


def test_a_lost_or_foreign_ledger_opens_only_experiments(group, saved, tmp_path):
    ledger = tmp_path / "a.key.ledger"
    group.b.save(tmp_path / "b.key")
    shares = group.shares()
    for spoil, why in [
        (ledger.unlink, "is not there"),
        (lambda: shutil.copy(tmp_path / "b.key.ledger", ledger), "another key's"),
        (lambda: ledger.write_bytes(b""), "damaged"),
        (lambda: ledger.write_bytes(b"rubbish" * 999), "damaged"),
    ]:
        spoil()
        for key in (group.a, tf.Key.load(saved)):
            with pytest.raises(tf.InvalidFileError, match=f"{why}.*make a new key"):
                key.unseal(group.plan, shares)
    assert group.a.unseal(group.plan, group.shares(ledger=False)).n_parties == 3


def test_no_damage_to_a_ledger_lets_a_seed_be_opened_again(group, saved, tmp_path):
    ledger = tmp_path / "a.key.ledger"
    shares = group.shares()
    answer = group.a.unseal(group.plan, shares[:2])
    whole = ledger.read_bytes()
    again, overlapping = (group.a.unsealing(group.plan, some) for some in (shares[:2], shares[1:]))
    places = [*range(120), *(at for at in range(120, len(whole), 7) if whole[at])]
    for damaged in [*(flipped(whole, at) for at in places), *(whole[:n] for n in range(0, len(whole), 999))]:
        ledger.write_bytes(damaged)
        with pytest.raises(tf.TallyflyError):
            overlapping.answer()
        try:
            assert again.answer() == answer
        except tf.TallyflyError as error:
            assert "ledger" in str(error)
    ledger.write_bytes(whole)
    with sqlite3.connect(ledger) as database:
        database.execute("DELETE FROM sums")
    with pytest.raises(tf.InvalidFileError, match="damaged"):
        overlapping.answer()


def test_a_copy_of_a_key_keeps_the_one_ledger(group, tmp_path):
    home, copy = tmp_path / "home", tmp_path / "copy"
    home.mkdir()
    group.a.save(home / "a.key")
    shutil.copytree(home, copy)
    group.a.save(tmp_path / "again.key")
    shares = group.shares()
    group.a.unseal(group.plan, shares)
    for path in (copy / "a.key", tmp_path / "again.key"):
        with pytest.raises(tf.MergeError, match="opened before"):
            tf.Key.load(path).unseal(group.plan, shares[:2])
    with pytest.raises(tf.InvalidValueError, match="a key has only one"):
        tf.Key.load(copy / "a.key", ledger=copy / "a.key.ledger")
    moved = home.rename(tmp_path / "moved")
    assert tf.Key.load(moved / "a.key", ledger=moved / "a.key.ledger").unseal(group.plan, shares).n_parties == 3


def forked(work):
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    return process


@needs_fork
def test_of_processes_that_race_one_opens(group, saved, tmp_path):
    north, south, east = group.shares()
    lists = [[north], [north, south], [north, east], [north, south, east]]
    start = multiprocessing.get_context("fork").Barrier(len(lists))

    def open_one(number):
        unsealing = tf.Key.load(saved).unsealing(group.plan, lists[number])
        start.wait()
        try:
            unsealing.answer().save(tmp_path / f"{number}.unseal")
        except tf.MergeError:
            (tmp_path / f"{number}.refused").touch()

    for process in [forked(lambda number=number: open_one(number)) for number in range(len(lists))]:
        process.join()
    assert sorted(path.suffix for path in tmp_path.glob("[0-9].*")) == [".refused"] * 3 + [".unseal"]


@needs_fork
def test_a_kill_at_any_line_neither_opens_twice_nor_loses_the_sum(group, saved, tmp_path):
    ledger, output = tmp_path / "a.key.ledger", tmp_path / "a.unseal"
    shares = group.shares()
    other_answer = group.b.unseal(group.plan, shares)
    empty = ledger.read_bytes()

    def unseal_until(n_lines):
        left = iter(range(n_lines))

        def trace(frame, event, _):
            if not frame.f_code.co_filename.endswith(("keyholder_ledger.py", "files.py")):
                return None
            if event == "line" and next(left, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace

        unsealing = group.a.unsealing(group.plan, shares)
        sys.settrace(trace)
        unsealing.answer().save(output)

    outcomes = set()
    for n_lines in range(500):
        ledger.write_bytes(empty)
        output.unlink(missing_ok=True)
        process = forked(lambda n_lines=n_lines: unseal_until(n_lines))
        process.join()
        with mock.patch.object(keyholder, "drawn_noise", wraps=keyholder.drawn_noise) as draw:
            retried = group.a.unseal(group.plan, shares)
        outcomes.add((draw.called, output.exists()))
        assert not output.exists() or tf.load(output) == retried
        assert group.plan.merge([*shares, retried, other_answer]).is_private_
        if process.exitcode == 0:
            break
    assert process.exitcode == 0 and outcomes == {(True, False), (False, False), (False, True)}


@needs_fork
def test_an_unsaved_key_cannot_be_doubled(group):
    shares = group.shares()

    def refused():
        with pytest.raises(tf.InvalidValueError, match="save it first"):
            group.a.unseal(group.plan, shares)

    process = forked(refused)
    process.join()
    assert process.exitcode == 0
    with pytest.raises(tf.InvalidValueError, match="cannot be pickled"):
        pickle.dumps(group.a)


def test_a_keyholder_keeps_only_a_few_bytes_of_each_share(group):
    local = group.fitted("north")
    files = [local.share(f"party {i}", **PRIVACY, trust=group.a, ledger=False).to_bytes() for i in range(1200)]
    peaks = []
    for n_shares in (2, 200, 1200):
        tracemalloc.start()
        group.a.unseal(group.plan, iter(files[:n_shares]))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 1000 * 200


def test_a_secret_key_is_for_its_owner_and_is_never_overwritten(group, saved, tmp_path):
    before = saved.read_bytes()
    if os.name == "posix":
        assert {stat.S_IMODE(path.stat().st_mode) for path in (saved, tmp_path / "a.key.ledger")} == {0o600}
    for write in (group.a.save, group.b.save, group.plan.save, group.b.public.save, group.fitted("north").save):
        for path in (saved, tmp_path / "a.key.ledger"):
            with pytest.raises(tf.TallyflyError, match="choose another name"):
                write(path)
    group.a.public.save(tmp_path / "confirmed.key.pub")
    with pytest.raises(tf.TallyflyError, match="never overwritten"):
        tf.Key.generate("ethics").save(tmp_path / "confirmed.key")
    assert saved.read_bytes() == before and tf.load(saved, tf.Key).public == tf.load(f"{saved}.pub") == group.a.public
    assert group.a.signer.secret.raw().hex() not in repr(group.a)
    with pytest.raises(tf.InvalidFileError, match="it is a secret key"):
        group.new_plan(keyholders=[saved, group.b])
    with pytest.raises(tf.InvalidFileError, match="it is a public key"):
        tf.Key.load(f"{saved}.pub")
    with pytest.raises(tf.InvalidFileError, match="edited"):
        tf.load(group.a.public.to_bytes().replace(b"ethics", b"ethnic"))


def test_a_passphrase_locks_the_file(group, tmp_path, monkeypatch):
    path = tmp_path / "a.key"
    group.a.save(path, "a long phrase")
    assert group.a.signer.secret.raw().hex()[:32] not in path.read_text()
    for passphrase, why in [(None, "it has a passphrase"), ("another", "passphrase is wrong")]:
        with pytest.raises(tf.InvalidFileError, match=why):
            tf.Key.load(path, passphrase)
    monkeypatch.setenv("TALLYFLY_PASSPHRASE", "a long phrase")
    assert tf.Key.load(path).public == group.a.public


def test_damaged_files_are_refused(group):
    shares = group.shares()
    for held in (shares[0], tf.Envelopes.of(group.plan, shares), group.a.unseal(group.plan, shares)):
        opened = container.unwrap(held.to_bytes())
        header = records.parse(container._expand(opened.packed_header, 10**6))
        assert tf.load(held.to_bytes()).to_bytes() == held.to_bytes()
        for payload in (b"", opened.payload[:-1], opened.payload + b"x"):
            with pytest.raises(tf.InvalidFileError):
                tf.load(container.wrap(opened.kind, header, payload))
        for change in ({"bits": 8}, {"payload": "other"}, {"layout": {}}, {"n_keyholders": 1}):
            changed = header | {"conditions": header["conditions"] | change}
            with pytest.raises(tf.InvalidFileError):
                tf.load(container.wrap(opened.kind, changed, opened.payload))
