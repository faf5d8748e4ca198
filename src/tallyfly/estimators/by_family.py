"""Each family's estimator."""

from tallyfly.estimators.additive import AdditiveClassifier
from tallyfly.estimators.bloom_filter import FlyBloomFilter
from tallyfly.estimators.flynn import FlyNNClassifier
from tallyfly.estimators.wisard import WiSARDClassifier

AnyEstimator = WiSARDClassifier | FlyNNClassifier | AdditiveClassifier | FlyBloomFilter
ESTIMATORS: dict[str, type[AnyEstimator]] = {
    kind.family: kind for kind in (WiSARDClassifier, FlyNNClassifier, AdditiveClassifier, FlyBloomFilter)
}
