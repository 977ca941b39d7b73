"""Counts each row once, in the finest cell in which it has enough company."""

from dataclasses import replace
from typing import Any

import numpy as np

from fedpca.steps.embedding.scores import least_group
from fedpca.steps.study import Study, Turns, answer_if_asked
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.steps.density import MAP, edges, levels_of, pairs_of


def run(study: Study[Any, Any]) -> Turns[None]:
    def count(_: Arrays) -> Arrays:
        pairs, levels = pairs_of(study.embedding.shape[1]), levels_of(study.pooled_rows)
        shown = pairs[-1][1] + 1 if pairs else 0
        spread = np.sqrt(study.summary.explained_variance or ())[:shown]
        places = np.searchsorted(edges(levels[0]), study.embedding[:, :shown] / spread)
        trees = [_tree(places[:, x], places[:, y], levels, least_group(study)) for x, y in pairs]
        return {"counts": np.array(trees, np.uint32)}

    yield from answer_if_asked(MAP, count)


def _tree(x: Array, y: Array, levels: range, least: int) -> Array:
    """Rows in a cell with too few pass to the cell above. At the top they are left out."""
    side, counts = 2 ** levels[0] + 2, []
    # The first and the last place lie outside the grid.
    waiting = np.bincount(x * side + y, minlength=side**2).reshape(side, side)[1:-1, 1:-1]
    for level in levels:
        counts.append(np.where(waiting >= least, waiting, 0))
        half = 2 ** (level - 1)
        waiting = (waiting - counts[-1]).reshape(half, 2, half, 2).sum(axis=(1, 3))
    return np.concatenate(counts, None)


def conclude(study: Study[Any, Any], outcome: Arrays) -> None:
    if "map" in outcome:
        model, cells = study.fit.model, take(outcome, "map", "f", None, 7)
        study.fit = replace(study.fit, model=replace(model, extras={**model.extras, "map": cells}))
