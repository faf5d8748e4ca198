"""A swarm with no coordinator: devices relay each other's latest shares over lossy links until all agree.

    python examples/swarm.py [FILE.npz]

Each device holds one person's motion windows, and goes on recording while it gossips. The people are simulated, or
come from a file with X_train, y_train, subject_train, X_test and y_test, such as MotionSense. Shares are relayed
whole, never summed, so that a party's newer version can replace its older one and a repeat counts once.
"""

import sys

import numpy as np

import tallyfly as tf

N_DEVICES, LOSS, RECORDINGS = 8, 0.4, 3
ACTIVITIES = {"sit": (0.2, 0.05), "walk": (1.8, 1.0), "stairs": (1.4, 1.4), "jog": (2.7, 2.2)}  # Hz, amplitude


def simulated_person(rng, activities, n_windows=150):
    """Spectra of a noisy accelerometer. Each person has a pace and a vigour of their own."""
    labels, seconds = rng.choice(activities, n_windows), np.arange(128) / 32
    style = rng.normal(1, 0.08, 2) * rng.normal(1, 0.06, (n_windows, 2))
    hertz, amplitude = (np.array([ACTIVITIES[label] for label in labels]) * style).T[..., None]
    signal = amplitude * np.sin(2 * np.pi * hertz * seconds + rng.uniform(0, 7, (n_windows, 1)))
    return np.log1p(np.abs(np.fft.rfft(signal + rng.normal(0, 0.4, signal.shape))))[:, :20], labels


class Device:
    def __init__(self, name, plan, X, y):
        self.name, self.plan, self.local = name, plan, plan.estimator()
        self.unrecorded = list(zip(np.array_split(X, RECORDINGS), np.array_split(y, RECORDINGS), strict=True))
        self.known = {}  # party → (version, the share's bytes)

    def record(self):
        if self.unrecorded:
            self.local.partial_fit(*self.unrecorded.pop(0))
            version = RECORDINGS - len(self.unrecorded)
            self.receive(self.local.share(self.name, epsilon=None, version=version).to_bytes())

    def versions(self):
        return {party: version for party, (version, _) in self.known.items()}

    def news_for(self, versions):
        return [message for party, (version, message) in self.known.items() if version > versions.get(party, 0)]

    def receive(self, message):
        try:
            (part,) = tf.load(message).contributions
        except tf.InvalidFileError:  # damaged on the way; a neighbour will offer it again
            return
        if part.version > self.versions().get(part.party, 0):
            self.known[part.party] = part.version, message

    def model(self):
        return self.plan.merge(message for _, message in self.known.values())


def gossip(devices, rng):
    """One round on a ring. Returns the bytes sent."""
    sent = [
        (neighbour, message)
        for i, device in enumerate(devices)
        for neighbour in (devices[i - 1], devices[(i + 1) % len(devices)])
        for message in device.news_for(neighbour.versions())
    ]
    for neighbour, message in sent:
        neighbour.receive(message[: rng.integers(len(message))] if rng.random() < LOSS else message)
    return sum(len(message) for _, message in sent)


def simulated(rng):
    activities = list(ACTIVITIES)
    people = [simulated_person(rng, rng.permutation(activities)[:2]) for _ in range(N_DEVICES)]
    X_test, y_test = map(np.concatenate, zip(*(simulated_person(rng, activities) for _ in range(4)), strict=True))
    plan = tf.make_plan(tf.WiSARDClassifier(n_rams=64), bounds=(np.zeros(20), 5.5), classes=activities)
    return plan, people, X_test, y_test


def recorded(path):
    data = np.load(path)
    X, y, subjects = data["X_train"], data["y_train"], data["subject_train"]
    people = [(X[subjects == subject], y[subjects == subject]) for subject in np.unique(subjects)]
    plan = tf.make_plan(tf.WiSARDClassifier(9, n_rams=128), surveys=[tf.survey(*person) for person in people])
    return plan, people, data["X_test"], data["y_test"]


def main():
    rng = np.random.default_rng(0)
    plan, people, X_test, y_test = recorded(sys.argv[1]) if sys.argv[1:] else simulated(rng)
    devices = [Device(f"device {i}", plan, *person) for i, person in enumerate(people)]
    pooled = plan.estimator().fit(*map(np.concatenate, zip(*people, strict=True))).predict_proba(X_test)

    print("round  kB sent  worst accuracy  devices with the pooled model")
    for round_number in range(1, 100):
        for device in devices:
            device.record()
        n_bytes, models = gossip(devices, rng), [device.model() for device in devices]
        done = sum(np.array_equal(model.predict_proba(X_test), pooled) for model in models)
        print(f"{round_number:5} {n_bytes / 1e3:8.0f} {min(m.score(X_test, y_test) for m in models):15.3f} {done:8}")
        if done == len(devices):
            return
    sys.exit("the swarm did not agree")


if __name__ == "__main__":
    main()
