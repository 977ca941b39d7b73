"""When a study may start afresh: without a site that is gone, or with one's mended data."""

from dataclasses import replace

from fedpca_common.errors import InputError, RefusedError
from fedpca_common.protocol.plan import Plan
from fedpca_common.protocol.status import Status
from fedpca_common.steps.order import KINDS, rounds_of
from fedpca_common.steps.totals import CALL_COUNTS, CELL_COUNTS

_LEAST_SITES = 3


def succeeds(plan: Plan, earlier: Plan) -> bool:
    """Whether `plan` is the earlier one anew, with the same sites or fewer."""
    same = replace(plan, uid=earlier.uid, sites=earlier.sites) == earlier
    return same and plan.uid != earlier.uid and set(plan.sites) <= set(earlier.sites)


def is_early(plan: Plan, kind: str) -> bool:
    """Whether a round of this kind comes before any sum of the rows' values."""
    rounds = [r for data in KINDS for r in rounds_of(plan, data) if r.name == kind]
    return all(not r.describes_rows or r in (CELL_COUNTS, CALL_COUNTS) for r in rounds)


def check_successor(status: Status, plan: Plan) -> None:
    """Any member may start a study afresh, as it may cancel one and create it again."""
    gone = set(status.plan.sites) - set(plan.sites)
    if succeeds(plan, status.plan) and not gone and status.state == "open":
        return
    if not succeeds(plan, status.plan) or not gone or not gone <= set(status.awaited):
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
