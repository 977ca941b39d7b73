"""What an outsider can make of a study's record. It reads only what crossed the wire."""

import numpy as np

from fedpca_common.crypto import fixedpoint
from fedpca_common.crypto.packing import Packing
from fedpca_common.linalg.averaging import rough_probe
from fedpca_server.steps.study import sum_answers


def sums(study, kind):
    """The question and the opened total of each round of this kind."""
    asked = [
        (r.question, sum_answers(answers.values())) for r, answers in study.log if r.kind == kind
    ]
    return [(question, total) for question, total in asked if not total.get("stop")]


def products_seen(study, kind):
    """Each question and opened sum of this kind, as columns."""
    site = study.studies["s000"]
    for question, total in sums(study, kind):
        if "step" not in question:
            yield question.get("block"), fixedpoint.decode(total["product"])
            continue
        block = question.get("block", rough_probe(site.space, study.plan.k))
        if (product := Packing.of(question).unpack(total, block.shape, np.float64)) is not None:
            yield block, product


def vectors_seen(study):
    """The coordinator's questions and sums as columns, still under the rotation."""
    columns = [np.empty((study.studies["s000"].space, 0))]
    for kind in ("sketch", "glance", "check", "product", "scatter"):
        columns += [a for pair in products_seen(study, kind) for a in pair if a is not None]
    return np.hstack(columns).astype(np.float64)


def span(columns):
    columns = columns / np.linalg.norm(columns, axis=0)
    values, vectors = np.linalg.eigh(columns.T @ columns)
    kept = values > 1e-11 * values[-1]
    return (columns @ (vectors[:, kept] / np.sqrt(values[kept]))).astype(np.float32)


def genomes_rebuilt(study, cohorts, *, with_site=True):
    """For each person at the other sites, the most calls that either method gets right.

    `with_site` adds what the first site has: the rotation, and its own genotypes.
    """
    site = study.studies["s000"]
    used = site.shared.variants[site.scaling.used]
    center, weight = (
        a.astype(np.float32)[:, None] for a in (site.scaling.center, site.scaling.weight)
    )

    def calls_of(cohort):
        own = cohort.named(used["id"].to_list())
        turned = own.bim[:, 4] != used["alt"].to_numpy()
        return np.where(turned & (own.calls >= 0), 2 - own.calls, own.calls).T

    def standardized(calls):
        return np.where(calls < 0, 0, (calls - center) * weight).astype(np.float32)

    def rounded(rows):
        return np.clip(np.rint(rows / weight + center), 0, 2)

    truth, seen = np.hstack([calls_of(cohort) for cohort in cohorts[1:]]), vectors_seen(study)
    if with_site:
        seen = np.hstack([site.rotate(seen, back=True), standardized(calls_of(cohorts[0]))])
    basis, rows = span(seen[: len(center)]), standardized(truth)
    called = (truth >= 0).sum(axis=0)

    projected = basis @ (basis.T @ rows)
    stretch = np.linalg.norm(rows, axis=0) / np.linalg.norm(projected, axis=0)
    told = [(rounded(projected * s) == truth).sum(axis=0) for s in (1, stretch)]

    guesses = rounded(_unmix(basis, np.clip((1 - center) * weight, -2, 2)))
    for _ in range(8):
        guesses = rounded(basis @ (basis.T @ standardized(guesses)))
    blind = sum((truth == g).T.astype("f4") @ (guesses == g).astype("f4") for g in range(3))
    return np.max([*told, blind.max(axis=1)], axis=0) / called


def _unmix(basis, skew):
    """A rare allele skews a genome in a known direction, and a mixture of genomes less."""
    turn = np.random.default_rng(0).standard_normal((basis.shape[1],) * 2)
    for _ in range(30):
        left, _, right = np.linalg.svd(turn)
        rows = basis @ (left @ right).astype(np.float32)
        turn = basis.T @ (skew * rows**2)
    return rows * np.float32(np.sqrt(len(basis)))
