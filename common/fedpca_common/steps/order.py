"""The list of steps that a plan stands for."""

from fedpca_common.protocol.plan import Plan
from fedpca_common.protocol.rounds import Round, Step
from fedpca_common.steps import (
    average,
    features,
    private,
    products,
    pruning,
    refill,
    relatives,
    secret,
    totals,
)

KINDS = ("table", "genotypes")


def steps_of(plan: Plan, kind: str) -> list[Step]:
    """In order, for one of the `KINDS` of data."""
    if plan.epsilon:
        return private.steps(plan)
    steps = [Step(f"findings.own_{kind}", local=True)]
    steps += [Step(f"guards.{kind}", local=True), features.step(plan, kind)]
    steps += [secret.STEP] * plan.masked
    steps += [relatives.STEP] * plan.relatives
    if plan.pooled:
        steps += [totals.STEPS[kind]]
        steps += [Step("findings.pooled_table", local=True)] * (kind == "table")
        steps += [pruning.STEP] * plan.prune
        steps += [refill.STEP] * (plan.missing == "model")
        steps += [average.CHECKED] * plan.uses_bases
        steps += [products.STEP]
    else:
        steps += [Step(f"totals.own_{kind}", local=True)]
        steps += [average.MASKED if plan.masked else average.READABLE]
    steps += [Step("scores.components"), Step(f"scores.{kind}", local=True)]
    return [*steps, Step("findings.components", local=True)]


def rounds_of(plan: Plan, kind: str) -> list[Round]:
    """All that a site can be asked."""
    return [round_ for step in steps_of(plan, kind) for round_ in step.rounds]
