"""When a study may go on without a site that is gone."""

from dataclasses import replace

from fedpca_common.errors import InputError, RefusedError
from fedpca_common.protocol.plan import Plan
from fedpca_common.protocol.status import Status
from fedpca_common.steps.order import KINDS, rounds_of

_LEAST_SITES = 3


def succeeds(plan: Plan, earlier: Plan) -> bool:
    """Whether `plan` is the earlier one with fewer sites."""
    same = replace(plan, uid=earlier.uid, sites=earlier.sites) == earlier
    return same and set(plan.sites) < set(earlier.sites)


def check_successor(status: Status, plan: Plan) -> None:
    gone = set(status.plan.sites) - set(plan.sites)
    if not succeeds(plan, status.plan) or not gone <= set(status.awaited):
        raise InputError(
            "A study can go on only without a site for which it is waiting.",
            f"Run `fedpca status {plan.name}`.",
        )
    if len(plan.sites) < _LEAST_SITES:
        raise RefusedError(f"Fewer than {_LEAST_SITES} sites would remain.", "Wait, or cancel it.")
    rounds = (round_ for kind in KINDS for round_ in rounds_of(plan, kind))
    if plan.masked and any(r.name == status.kind and r.describes_rows for r in rounds):
        raise sums_sent()


def sums_sent() -> RefusedError:
    return RefusedError(
        "Sums of this study have been sent, and the same sums without a site would show its part.",
        "Wait for it. At the deadline the other sites get the estimate so far, if there is one.",
    )
