"""A swarm with no coordinator: devices relay each other's updates over lossy links until all agree.

    python examples/swarm.py [FILE.npz]

Each device holds one person's motion windows, and goes on recording while it gossips. Midway, some meet an activity
that the plan lacks. At the end the model is exported, and run in C if `cc` is installed. The people are simulated, or
come from a file with X_train, y_train, subject_train, X_test and y_test, such as MotionSense.
"""

import ctypes
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import tallyfly as tf

N_DEVICES, LOSS, RECORDINGS, WINDOWS = 8, 0.4, 4, 40
ACTIVITIES = {"sit": (0.2, 0.05), "walk": (1.8, 1.0), "stairs": (1.4, 1.4), "jog": (2.7, 2.2)}  # Hz, amplitude
KNOWN, UNFORESEEN = ["sit", "walk", "stairs"], "jog"


class Device:
    def __init__(self, name, plan, recordings):
        self.name = name
        self.plan = plan  # it gains every class that the device hears of
        self.unrecorded = list(recordings)
        self.local = plan.estimator()
        self.last = None
        self.messages = {}  # by party and version
        self.merged = None
        self.n_merged = Counter()  # of each party's messages

    def record(self):
        if not self.unrecorded:
            return
        X, y = self.unrecorded.pop(0)
        if self.last and not set(y) <= set(self.local.classes_):
            self.local = self.local.with_classes(y)
        self.local.partial_fit(X, y)
        self.last = self.share()
        self.receive(self.last.to_bytes())

    def share(self):
        return self.local.share(self.name, epsilon=None, since=self.last)

    def news_for(self, neighbour):
        return [self.messages[key] for key in sorted(self.messages.keys() - neighbour.messages.keys())]

    def receive(self, message):
        try:
            share = tf.load(message)
        except tf.InvalidFileError:  # damaged on the way; a neighbour will offer it again
            return
        if not set(share.added_classes) <= set(self.plan.classes):
            self.plan = self.plan.with_classes(share.added_classes)
        (part,) = share.contributions
        self.keep(part.party, part.version, message)

    def keep(self, party, version, message):
        self.messages[party, version] = message

    def model(self):
        """Adds what has come since it was last asked. An update waits for those before it."""
        fresh = []
        for party, version in sorted(self.messages):
            if version == self.n_merged[party]:
                fresh.append(self.messages[party, version])
                self.n_merged[party] += 1
        if fresh:  # people move differently, and the audit is not to stall a swarm of its own devices for that
            self.merged = self.plan.merge(fresh, onto=self.merged, allow_unusual=list(self.n_merged))
        return self.merged


def gossip(devices, rng):
    """One round on a ring. Returns the bytes sent."""
    sent = [
        (neighbour, message)
        for i, device in enumerate(devices)
        for neighbour in (devices[i - 1], devices[(i + 1) % len(devices)])
        for message in device.news_for(neighbour)
    ]
    for neighbour, message in sent:
        neighbour.receive(message[: rng.integers(len(message))] if rng.random() < LOSS else message)
    return sum(len(message) for _, message in sent)


def simulated_windows(rng, style, activities, n_windows):
    """Spectra of a noisy accelerometer. A `style` is one person's pace and vigour."""
    labels = rng.choice(activities, n_windows)
    seconds = np.arange(128) / 32
    styles = style * rng.normal(1, 0.06, (n_windows, 2))
    hertz, amplitude = (np.array([ACTIVITIES[label] for label in labels]) * styles).T[..., None]
    signal = amplitude * np.sin(2 * np.pi * hertz * seconds + rng.uniform(0, 7, (n_windows, 1)))
    return np.log1p(np.abs(np.fft.rfft(signal + rng.normal(0, 0.4, signal.shape))))[:, :20], labels


def simulated(rng, n_devices=N_DEVICES, n_recordings=RECORDINGS, n_windows=WINDOWS, **parameters):
    """Each person does two of the known activities, and every other one takes up jogging halfway."""
    people = []
    for i, style in enumerate(rng.normal(1, 0.08, (n_devices, 2))):
        early = list(rng.permutation(KNOWN)[:2])
        late = [*early, UNFORESEEN] if i % 2 else early
        halves = (early if 2 * at < n_recordings else late for at in range(n_recordings))
        people.append([simulated_windows(rng, style, activities, n_windows) for activities in halves])
    strangers = [simulated_windows(rng, style, list(ACTIVITIES), 150) for style in rng.normal(1, 0.08, (4, 2))]
    plan = tf.make_plan(tf.WiSARDClassifier(n_rams=64, **parameters), bounds=(np.zeros(20), 5.5), classes=KNOWN)
    return plan, people, *joined(strangers)


def recorded(path):
    """The file's last class is kept out of the plan, and out of the first half of the recordings."""
    data = np.load(path)
    X, y, subjects = data["X_train"], data["y_train"], data["subject_train"]
    is_late = y == np.unique(y)[-1]
    recording = np.arange(len(y)) % RECORDINGS
    recording[is_late] = np.maximum(recording[is_late], RECORDINGS // 2)
    people = []
    for subject in np.unique(subjects):
        chosen = [(subjects == subject) & (recording == at) for at in range(RECORDINGS)]
        people.append([(X[rows], y[rows]) for rows in chosen])
    surveys = [tf.survey(*joined(person[: RECORDINGS // 2])) for person in people]
    plan = tf.make_plan(tf.WiSARDClassifier(9, n_rams=128, additive=False), surveys=surveys)
    return plan, people, data["X_test"], data["y_test"]


def joined(batches):
    return tuple(map(np.concatenate, zip(*batches, strict=True)))


def pooled_model(plan, people):
    X, y = joined([batch for person in people for batch in person])
    return plan.with_classes(y).estimator().fit(X, y)


def predicted_in_c(header, X):
    """Class numbers, from the header built as a shared library."""
    source = header.with_suffix(".c")
    library = header.with_suffix(".so")
    source.write_text(f'#include "{header.name}"\nint predict(const double *row) {{ return model_predict(row); }}\n')
    subprocess.run(["cc", "-std=c99", "-O1", "-shared", "-fPIC", source, "-o", library], check=True)
    predict = ctypes.CDLL(str(library)).predict
    predict.argtypes = [np.ctypeslib.ndpointer(np.float64)]
    return [predict(row) for row in np.ascontiguousarray(X, np.float64)]


def run_exported(models, X_test, y_test):
    with tempfile.TemporaryDirectory() as folder:
        headers = [Path(folder, f"model{i}.h") for i in range(len(models))]
        sizes = [model.export(header)["bytes"] for model, header in zip(models, headers, strict=True)]
        n_same = sum(header.read_bytes() == headers[0].read_bytes() for header in headers)
        if not shutil.which("cc"):
            return print("\nThere is no `cc` to run the exported model with.")
        accuracy = np.mean(models[0].classes_[predicted_in_c(headers[0], X_test)] == y_test)
    print("\nkB in C  accuracy in C  devices with that header")
    print(f"{sizes[0] / 1e3:7.0f} {accuracy:14.3f} {n_same:25}")


def main():
    rng = np.random.default_rng(0)
    plan, people, X_test, y_test = recorded(sys.argv[1]) if sys.argv[1:] else simulated(rng)
    devices = [Device(f"device {i}", plan, person) for i, person in enumerate(people)]
    pooled = pooled_model(plan, people).predict_proba(X_test)

    print("round  kB sent  worst accuracy  devices with the new class  with the pooled model")
    for round_number in range(1, 100):
        for device in devices:
            device.record()
        n_bytes = gossip(devices, rng)
        models = [device.model() for device in devices]
        worst = min(model.score(X_test, y_test) for model in models)
        n_wider = sum(bool(model.plan_.added_classes) for model in models)
        n_done = sum(np.array_equal(model.predict_proba(X_test), pooled) for model in models)
        print(f"{round_number:5} {n_bytes / 1e3:8.0f} {worst:15.3f} {n_wider:27} {n_done:22}")
        if n_done == len(devices):
            return run_exported(models, X_test, y_test)
    sys.exit("the swarm did not agree")


if __name__ == "__main__":
    main()
