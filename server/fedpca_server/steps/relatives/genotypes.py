"""Finds the related rows, and tells each site, under its own pad, which to set aside."""

from functools import partial

import numpy as np

from fedpca_common.arrays import Array, Arrays
from fedpca_common.errors import ProtocolError
from fedpca_common.genetics.kin import cover
from fedpca_common.steps import relatives
from fedpca_server.steps.relatives.pairs import Pairs, related_pairs
from fedpca_server.steps.study import Rounds, Study, check_counts

_MOST_ROWS = 2**21
# Past this, many pairs of the second degree fall below the line.
_BLUNT_LINE = 0.2


def run(study: Study) -> Rounds[None]:
    check = partial(_check, relatives.sketch_bits(study.dim) // 64)
    reply = yield from study.ask(relatives.SKETCHES, check=check)
    answers = [reply.answer_of(site) for site in study.plan.sites]
    signs, excess, pad = (
        np.concatenate([a[n] for a in answers]) for n in ("signs", "excess", "pad")
    )
    sizes = np.array([len(answer["pad"]) for answer in answers])
    pairs = related_pairs(signs, excess / relatives.EXCESS_UNIT, sizes.tolist(), study.dim)
    verdicts = np.zeros((len(sizes), sizes.max()), np.uint8)
    verdicts[np.arange(sizes.max()) < sizes[:, None]] = _verdicts(pairs, sizes) ^ pad
    study.announce(relatives.RELATED, verdicts=verdicts)
    study.report(relatedness_line=round(pairs.line, 3), related_pairs=len(pairs.rows))
    if pairs.line > _BLUNT_LINE:
        study.report(
            f"With these variants, --relatives finds pairs whose kinship is above "
            f"{pairs.line / 2:.2f}. The first degree has 0.25 and the second 0.125."
        )
    total = (yield from study.ask(relatives.RECOUNT)).total
    check_counts(n_rows := int(total["rows"]))
    study.report(n_rows=n_rows)
    study.announce(relatives.REMAINING, rows=np.array(n_rows, np.int64))


def _check(words: int, answer: Arrays) -> None:
    relatives.SKETCHES.check(answer, answered=True)
    rows, width = answer["signs"].shape
    if (
        width != words
        or not 0 < rows <= _MOST_ROWS
        or answer["excess"].max() >= relatives.EXCESS_UNIT
    ):
        raise ProtocolError("The site's sketches are malformed.")


def _verdicts(pairs: Pairs, sizes: Array) -> Array:
    """Where either of a pair would do, the one at the larger site is set aside."""
    rank = np.argsort(np.argsort(np.repeat(sizes, sizes), kind="stable"))
    aside = np.isin(rank, cover(rank[pairs.rows]))
    row, other = np.vstack([pairs.rows, pairs.rows[:, ::-1]]).T
    total = np.bincount(row, np.tile(pairs.relatedness, 2) * ~aside[other], len(aside))
    steps = np.clip(np.rint(total * relatives.VERDICT_UNIT), 1, relatives.VERDICT_UNIT)
    return np.asarray(steps * aside, np.uint8)
