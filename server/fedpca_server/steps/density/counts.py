"""Adds up the sites' counts, and lists the cells that hold any rows."""

import numpy as np

from fedpca_common.steps.density import MAP, edges, levels_of, pairs_of
from fedpca_server.steps.embedding.scores import until_deadline
from fedpca_server.steps.study import Rounds, Study


def run(study: Study) -> Rounds[None]:
    pairs, levels = pairs_of(study.summary.k), levels_of(study.n_rows)
    if not pairs:
        return study.report("There is no map, since only one component was found.")
    cells = []
    for level in levels:
        lines, (x, y) = edges(level), np.divmod(np.arange(4**level), 2**level)
        cells.append(np.column_stack([lines[x], lines[x + 1], lines[y], lines[y + 1]]))
    corners, spread = np.vstack(cells), np.sqrt(study.summary.explained_variance or ())
    with until_deadline(study, "there is no map"):
        counts = (yield from study.ask(MAP, p=len(pairs), c=len(corners))).total["counts"]
        pair, cell = np.nonzero(counts)
        axes = np.array(pairs)[pair]
        places = corners[cell] * spread[axes].repeat(2, axis=1)
        study.result["map"] = np.column_stack([axes, places, counts[pair, cell]])
