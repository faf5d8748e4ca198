"""Threads, processes, signals and read-only installs."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from cases import SMALL

import tallyfly as tf

small = pytest.mark.parametrize("make", SMALL.values(), ids=SMALL)
X = np.random.default_rng(0).standard_normal((30_000, 8))
Y = (X[:, 0] > 0) + 2 * (X[:, 1] > 0)


@small
def test_many_threads_predict_at_once(make):
    model = make(n_jobs=3).fit(X, Y)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(model.predict_proba, [X[i::4] for i in range(4)] * 4))
    for i, answer in enumerate(answers):
        np.testing.assert_array_equal(answer, model.predict_proba(X[i % 4 :: 4]))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_workers_inherit_a_used_pool_safely(method):
    model = SMALL["dict"](n_jobs=2).fit(X, Y)
    expected = model.predict(X)
    with multiprocessing.get_context(method).Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(model.predict, [X]).get(120), expected)


@small
@pytest.mark.parametrize("rounds", [0, 2])
@pytest.mark.filterwarnings("ignore::tallyfly.TallyflyWarning")
def test_a_model_mapped_read_only_predicts_and_learns(make, rounds, tmp_path):
    model = make(refine_rounds=rounds).fit(X[:500], Y[:500])
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    np.testing.assert_array_equal(mapped.predict_proba(X[:99]), model.predict_proba(X[:99]))
    assert mapped.partial_fit(X[:900], Y[:900]).to_bytes() == model.partial_fit(X[:900], Y[:900]).to_bytes()


def test_two_processes_fill_one_cache(tmp_path):
    script = "import tallyfly as tf; print(tf.winner_take_all([[1.0, 3.0, 2.0]], 2).tolist())"
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "stdout": subprocess.PIPE, "text": True}
    racing = [subprocess.Popen([sys.executable, "-c", script], **options) for _ in range(2)]
    outputs = [process.communicate()[0] for process in racing]
    assert list(tmp_path.rglob("*.nbi"))
    assert [*outputs, subprocess.run([sys.executable, "-c", script], **options).stdout] == ["[[1, 2]]\n"] * 3


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_ctrl_c_stops_a_long_fit_and_keeps_the_model(method):
    plan = tf.make_plan(tf.FlyNNClassifier(), X[:500], Y[:500])
    model, many = plan.estimator(n_jobs=2).fit(X, Y), np.broadcast_to(X[0], (3 * 10**7, 8))  # a minute's work
    before, stopped = model.to_bytes(), threading.Event()

    def press():  # again and again, since Python drops a Ctrl-C that lands in a garbage collector's callback
        while not stopped.wait(1):
            signal.raise_signal(signal.SIGINT)

    def interrupt(*_):
        if not stopped.is_set():
            raise KeyboardInterrupt

    previous, presser = signal.signal(signal.SIGINT, interrupt), threading.Thread(target=press)
    with pytest.raises(KeyboardInterrupt):
        try:
            presser.start()
            getattr(model, method)(many, np.broadcast_to(1, len(many)))
        finally:
            stopped.set()
            presser.join()
            signal.signal(signal.SIGINT, previous)
    assert model.to_bytes() == before


def test_counting_and_merging_arrays_imports_nothing_heavy():
    script = """
import sys, numpy as np, tallyfly as tf
X, y = np.random.default_rng(0).random((60, 3)), np.arange(60) % 2
model = tf.WiSARDClassifier(n_rams=8).fit(X, y)
assert not {"zstandard", "safetensors", "filelock"} & set(sys.modules)
model.plan_.merge([model.share("a", epsilon=None).to_bytes()]).predict(X)
assert not {"opendp", "python_calamine", "numba.cuda", "flwr", "dask", "typer"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
