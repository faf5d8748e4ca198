"""Do whole workflows give the same counts and probabilities on the GPU? `n_rows` is small on the simulator."""

from functools import partial
from importlib.util import find_spec

import numpy as np
from numba import cuda

import tallyfly as tf

DEVICES = "cuda", "cpu"
N_FEATURES = 36
MODELS = {
    "WiSARD with moments": tf.WiSARDClassifier(n_rams=6, additive=True),
    "FlyNN's clusters with moments": tf.FlyNNClassifier(n_cells=384, n_active=3, additive=True),
    "moments alone": tf.AdditiveClassifier(),
    "sliding tuples of an image": tf.WiSARDClassifier(n_rams=6, image_shape=(6, 6), additive=True),
    "sliding tuples of a signal": tf.WiSARDClassifier(n_rams=6, signal_shape=(2, 18), additive=True),
}


def labelled(n_rows, n_classes=3):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    return rng.normal(rng.normal(0, 0.3, (n_classes, N_FEATURES))[y]).astype(np.float32), y


def placed(X, device):
    return cuda.to_device(X) if device == "cuda" else X


def same_scores(gpu, cpu, X):
    np.testing.assert_allclose(gpu.predict_proba(X), cpu.predict_proba(X), atol=1e-9)


def same_counts(gpu, cpu):
    """Tallies and moments."""
    found, expected = (model.plan_.payload_kind.digest(model.model_.sums()) for model in (gpu, cpu))
    assert found == expected, "the counts differ"


def learning(estimator, n_rows):
    X, y = labelled(n_rows)
    plan = tf.make_plan(estimator, X, y)
    models = [plan.estimator(device=device).fit(placed(X, device), y) for device in DEVICES]
    same_counts(*models)
    same_scores(*models, X)
    np.testing.assert_allclose(*(model.explain(X[:4]) for model in models), atol=1e-9)
    same_counts(*(model.forget(X[:5], y[:5]) for model in models))


def refinement(estimator, n_rows):
    X, y = labelled(n_rows)
    plan = tf.make_plan(estimator, X, y)
    models = [plan.estimator(device=device, refine_rounds=3).fit(placed(X, device), y) for device in DEVICES]
    assert all(model.is_refined_ for model in models)
    same_scores(*models, X)


def updates_and_new_classes(estimator, n_rows):
    X, y = labelled(n_rows)
    is_early = y < 2
    plan = tf.make_plan(estimator, X[is_early], y[is_early])
    merged = []
    for device in DEVICES:
        model = plan.estimator(device=device).fit(X[is_early], y[is_early])
        first = model.share("a", epsilon=None)
        model = model.with_classes([2]).partial_fit(placed(X[~is_early], device), y[~is_early])
        assert model.device == device
        update = model.share("a", epsilon=None, version=1, since=first)
        merged.append(model.plan_.merge([first, update]).set_params(device=device))
    same_counts(*merged)
    same_scores(*merged, X)


def opened_model(n_rows):
    """With many classes and empty cells, it is opened compactly. Its tally has outgrown its plan's sample."""
    X, y = labelled(max(n_rows, 150), 10)
    sample = slice(len(X) // 7)
    plan = tf.make_plan(tf.WiSARDClassifier(16, n_rams=4, width=2**14, additive=False), X[sample], y[sample])
    saved = plan.estimator().fit(X, y).to_bytes()
    models = [tf.load(saved).set_params(device=device) for device in DEVICES]
    assert type(models[0].tally_).__name__ == "CompactTally"
    same_scores(*models, X[:n_rows])
    same_counts(*(model.partial_fit(X[:5], y[:5]) for model in models))


def frames(estimator, n_rows):
    import pandas as pd

    X, y = labelled(n_rows)
    X[::5, 1] = np.nan
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "site": np.where(X[:, 2] > 0, "north", "south")})
    plan = tf.make_plan(estimator, frame, y)
    models = [plan.estimator(device=device).fit(frame, y) for device in DEVICES]
    same_counts(*models)
    same_scores(*models, frame)


def checks(n_rows=1501):
    for name, estimator in MODELS.items():
        yield name, partial(learning, estimator, n_rows)
    of_cells = [refinement]
    if can_check("Updates, new classes and opened models", "zstandard", "safetensors"):
        of_cells.append(updates_and_new_classes)
        yield "an opened model", partial(opened_model, n_rows)
    if can_check("Frames", "pandas", "pyarrow"):
        of_cells.append(frames)
    for check in of_cells:
        for name, estimator in list(MODELS.items())[:2]:
            yield f"{check.__name__.replace('_', ' ')}, {name}", partial(check, estimator, n_rows)


def can_check(what, *packages):
    missing = [name for name in packages if not find_spec(name)]
    if missing:
        print(f"{what} are NOT checked: install {' and '.join(missing)}.")
    return not missing
