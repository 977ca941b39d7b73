"""Runs EM on several mixtures at once, drops those that fall behind, and keeps the best by BIC."""

from dataclasses import asdict, dataclass
from itertools import islice

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.crypto import fixedpoint
from fedpca_common.linalg.mixture import Mixture
from fedpca_common.steps import clusters as declared
from fedpca_common.steps.clusters import CLUSTERS, GROUPS, MIXTURE, SIZES
from fedpca_server.steps.clusters.starts import fitted, guesses
from fedpca_server.steps.embedding.scores import until_deadline
from fedpca_server.steps.study import Rounds, Study

# A gain in a row's mean log-likelihood below which a mixture has settled.
_SETTLED = 1e-3
# A mixture is dropped if this many more rounds of its last gain would not reach the best.
_HOPE = 30
# The sites' noise can cost a round its gain, so gains are judged over this many.
_PATIENCE = 3


@dataclass
class _Run:
    """`merits` holds −BIC/2 for each row, of the best so far after each round."""

    best: Mixture
    #: None once the run has ended.
    proposed: Mixture | None
    merits: tuple[float, ...] = (-np.inf,) * _PATIENCE

    @property
    def merit(self) -> float:
        return self.merits[-1]

    @property
    def gain(self) -> float:
        return (self.merit - self.merits[-1 - _PATIENCE]) / _PATIENCE


def run(study: Study) -> Rounds[None]:
    with until_deadline(study, "there are no clusters"):
        yield from _cluster(study)


def _cluster(study: Study) -> Rounds[None]:
    plan, spreads = study.plan, (study.summary.explained_variance or ())[: declared.COMPONENTS]
    unit, k, counts = declared.unit_of(spreads), len(spreads), declared.counts_tried(plan)
    variances, slots = np.array(spreads) / unit**2, declared.groups_per_site(plan) * len(plan.sites)
    total = (yield from study.ask(GROUPS, c=slots, m=(k + 1) * (k + 2) // 2)).total
    groups = fixedpoint.decode(total["moments"], declared.moment_bound(study.n_rows))
    if not len(groups := groups[groups[:, 0] >= 1]):
        return study.report("There are no clusters, since no site has enough rows for one.")
    tries, starts = (24, declared.STARTS) if len(counts) == 1 else (6, 2)
    runs = [
        _Run(guess, guess)
        for count in counts
        for guess in islice(guesses(groups, count, tries, variances), starts)
    ]
    for _ in range(declared.MOST_ROUNDS):
        if any(run.proposed for run in runs):
            yield from _step(study, runs, variances)

    best = max(runs, key=lambda run: run.merit).best
    found = asdict(Mixture(best.shares, best.means * unit, best.covariances * unit**2))
    study.announce(CLUSTERS, **found)
    sizes = (yield from study.ask(SIZES, c=len(best.shares))).total["sizes"].astype(np.int64)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    study.result |= {f"cluster_{name}": a[order] for name, a in {**found, "sizes": sizes}.items()}
    if len(order) < counts[0]:
        study.report(
            f"Only {len(order)} of the {counts[0]} clusters were found. A cluster needs 5 rows or "
            "more at one site."
        )
    elif len(order) == counts[-1] > counts[0]:
        study.report(f"--clusters auto tries up to {len(order)}, and there may be more.")


def _step(study: Study, runs: list[_Run], variances: Array) -> Rounds[None]:
    going, n, k = [run for run in runs if run.proposed], study.n_rows, len(variances)
    proposed = [vars(run.proposed) for run in going]
    sizes, terms = np.array([len(own["shares"]) for own in proposed]), (k + 1) * (k + 2) // 2
    question = {name: np.concatenate([own[name] for own in proposed]) for name in proposed[0]}
    reply = yield from study.ask(
        MIXTURE, {"sizes": sizes, **question}, c=int(sizes.sum()), m=terms, s=len(sizes)
    )
    moments = fixedpoint.decode(reply.total["moments"], declared.moment_bound(n))
    likelihood = fixedpoint.decode(reply.total["likelihood"], declared.MOST_LIKELIHOOD * n)
    # Where the number is given, a mixture that has lost a cluster gains nothing by that.
    merits = (likelihood - (study.plan.clusters == "auto") * sizes * terms * np.log(n) / 2) / n
    for run, merit, own in zip(going, merits, np.split(moments, sizes.cumsum()[:-1]), strict=True):
        if run.proposed and merit > run.merit:
            run.best = run.proposed
        run.merits += (max(merit, run.merit),)
        hopeful = run.gain > _SETTLED and own[:, 0].max() >= 1
        run.proposed = fitted(own, variances) if hopeful else None
    top = max(run.merit for run in runs)
    for run in going:
        if run.merit + _HOPE * run.gain < top:
            run.proposed = None
