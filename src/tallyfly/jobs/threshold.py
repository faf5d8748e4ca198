"""A novelty filter's threshold, from rows that are never in memory together."""

from collections.abc import Sequence

import numpy as np

from tallyfly.jobs.parts import Chunk, Part
from tallyfly.jobs.runners import Runner, SentModel
from tallyfly.model.novelty_filter import NoveltyFilter
from tallyfly.tables.inputs import rows_under

_BIN_SHIFT = 13  # a novelty's bin is the top bits of its float32, which rise with it
_N_BINS = 2**17


def threshold_over(runner: Runner, parts: Sequence[Part], model: NoveltyFilter) -> float:
    """Exactly `calibrate`'s, without gathering the scores: one pass finds its bins, and another the values in them."""
    sent = SentModel.of(model, runner.n_jobs)
    up_to = np.cumsum(runner.total(_score_bins, parts, _add_bins, sent)[::-1])  # the most novel first
    rank = (up_to[-1] - 1) * model.settings["contamination"]
    ranks = np.minimum([int(rank), int(rank) + 1], up_to[-1] - 1)
    bins = np.searchsorted(up_to, ranks, "right")
    scores, counts = runner.total(_scores_in, parts, _add_scores, sent, _N_BINS - 1 - bins)
    n_before = up_to[bins[0] - 1] if bins[0] else 0
    around = scores[np.searchsorted(np.cumsum(counts) + n_before, ranks, "right")]
    return float(np.quantile(around, rank - int(rank)))


def _bins(scores: np.ndarray) -> np.ndarray:
    return np.abs(scores).astype(np.float32).view(np.int32) >> _BIN_SHIFT


def _scores_of(model: NoveltyFilter, chunk: Chunk) -> np.ndarray:
    return model.scores(rows_under(model.plan, model.device, chunk.X))


def _score_bins(part: Part, sent: SentModel) -> np.ndarray:
    model = sent.opened()
    counts = np.zeros(_N_BINS, np.int64)
    part.feed(model.plan, lambda chunk: np.add.at(counts, _bins(_scores_of(model, chunk)), 1))
    return counts


def _add_bins(counts: list[np.ndarray]) -> np.ndarray:
    return np.sum(counts, axis=0)


def _scores_in(part: Part, sent: SentModel, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    model = sent.opened()
    found = [np.empty(0)]

    def take(chunk: Chunk) -> None:
        scores = _scores_of(model, chunk)
        found.append(scores[np.isin(_bins(scores), wanted)])

    part.feed(model.plan, take)
    return np.unique(np.concatenate(found), return_counts=True)


def _add_scores(counted: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    scores, counts = map(np.concatenate, zip(*counted, strict=True))
    distinct, positions = np.unique(scores, return_inverse=True)
    return distinct, np.bincount(positions, counts, len(distinct)).astype(np.int64)
