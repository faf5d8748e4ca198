import pickle

import numpy as np
import pytest
from cases import SMALL
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import tallyfly as tf


@pytest.mark.filterwarnings("ignore::tallyfly.errors.TallyflyWarning")
@parametrize_with_checks(
    [
        tf.FlyHash(),
        tf.FlyBloomFilter(),
        tf.FlyNNClassifier(),
        tf.WiSARDClassifier(),
        tf.AdditiveClassifier(),
        SMALL["dict"](),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_grid_search_over_a_pipeline(digits):
    pipeline = make_pipeline(StandardScaler(), SMALL["dict"]())
    search = GridSearchCV(pipeline, {"wisardclassifier__tuple_size": [1, 12]}, cv=2).fit(*digits[:2])
    assert search.best_params_ == {"wisardclassifier__tuple_size": 12}
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(digits[2]), search.predict(digits[2]))


def test_flyhash_feeds_a_linear_model(digits):
    assert make_pipeline(tf.FlyHash(), RidgeClassifier(10)).fit(*digits[:2]).score(*digits[2:]) > 0.9
