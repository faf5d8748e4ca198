"""How C turns a caller's row, which has one value for each column, into the encoder's features."""

import numpy as np

from tallyfly.exporting.pieces import Piece, tables
from tallyfly.plans.plan import Plan
from tallyfly.rows.column import column_numbers, feature_order

_CODE_BYTES = 3600  # most of it is the compiler's own arithmetic in doubles


def input_piece(plan: Plan) -> Piece:
    n_features = plan.encoder.n_features
    sources = np.arange(n_features)
    levels = np.zeros(n_features, np.int64)
    n_levels = np.zeros(n_features, np.int64)
    if columns := plan.columns:
        order = feature_order(columns)
        sources = column_numbers(columns)[order]
        levels = np.concatenate([np.arange(column.n_features) for column in columns])[order]
        n_levels = np.array([len(column.categories) for column in columns])[sources]
    found = tables(feature_column=sources, feature_category=levels, feature_n_categories=n_levels)
    return Piece("input.c", _CODE_BYTES, found)
