"""The list of steps that a plan stands for."""

from fedpca_common.protocol.plan import Plan
from fedpca_common.protocol.rounds import Round, Step
from fedpca_common.steps import (
    average,
    clusters,
    density,
    embedding,
    features,
    findings,
    nonnegative,
    private,
    products,
    pruning,
    refill,
    relatives,
    robust,
    secret,
    sparse,
    totals,
    variable,
)

KINDS = ("table", "genotypes")


def steps_of(plan: Plan, kind: str) -> list[Step]:
    """In order, for one of the `KINDS` of data."""
    if plan.epsilon:
        return private.steps(plan)
    steps = [Step(f"findings.own_{kind}", local=True)]
    amounts = kind == "table" and bool(plan.nonnegative or plan.variable_features)
    steps += [Step("guards.amounts", local=True)] * amounts
    steps += [Step(f"guards.{kind}", local=True), features.step(plan, kind)]
    steps += [secret.STEP] * plan.masked
    steps += [relatives.STEP] * plan.relatives
    if plan.pooled:
        steps += [totals.STEPS[kind]]
        steps += [findings.STEPS[kind]]
        steps += [pruning.STEP] * plan.prune
        steps += [variable.STEP] * bool(plan.variable_features)
        steps += _solvers(plan)
    else:
        steps += [Step(f"totals.own_{kind}", local=True)]
        steps += [average.MASKED if plan.masked else average.READABLE]
    steps += [Step("scores.components"), Step(f"scores.{kind}", local=True)]
    steps += [Step("findings.components", local=True)]
    on_scores = [density.STEP] * plan.map + [clusters.STEP] * bool(plan.clusters)
    return steps + [embedding.STEP] * bool(on_scores) + on_scores


def _solvers(plan: Plan) -> list[Step]:
    if plan.robust:
        return [robust.STEP, products.STEP]
    if not plan.orthogonal:
        return [sparse.STEP if plan.sparse else nonnegative.STEP]
    steps = [refill.STEP] * (plan.missing == "model" and not plan.variable_features)
    return steps + [average.CHECKED] * plan.uses_bases + [products.STEP]


def rounds_of(plan: Plan, kind: str) -> list[Round]:
    """All that a site can be asked."""
    return [round_ for step in steps_of(plan, kind) for round_ in step.rounds]
