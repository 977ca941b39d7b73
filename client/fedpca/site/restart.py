"""A site that comes back with other data, or other limits, starts its study afresh.

The same plan gets a new uid, and with it new keys and masks. So no round is ever answered twice,
and the ledger sees two studies.
"""

import secrets
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from fedpca.site.connection import Connection
from fedpca.site.journal import Journal
from fedpca.steps.limits import SiteLimits
from fedpca.steps.study import Study
from fedpca_common.arrays import Array, pack_json
from fedpca_common.errors import InputError, StudyFailedError
from fedpca_common.protocol.plan import Plan
from fedpca_common.protocol.status import Status
from fedpca_common.steps.succession import is_early
from fedpca_common.steps.totals import CELL_TOTALS

_STOPPED, _LIMITS = "stopped by a finding", "limits"
# Each start repeats the blinded tests of the counts, so not many pass unasked.
_MOST_UNASKED = 5


def choices(limits: SiteLimits) -> dict[str, Array]:
    """What a study's memory keeps of the limits. --accept changes no answer that was sent."""
    return {_LIMITS: pack_json(asdict(replace(limits, accept=())))}


def allow(journal: Journal, plan: Plan) -> None:
    """After a finding, a site may bring other data though its totals have been sent."""
    journal.remember(plan, {_STOPPED: np.ones((), np.uint8)})


def successor(journal: Journal, status: Status, data: bytes, limits: SiteLimits) -> Plan | None:
    """The plan anew, if the site has begun it in another way and may still change that."""
    plan = status.plan
    if status.state != "open" or journal.secret(plan) is None:
        return None
    memory, early = journal.recall(plan)[0], journal.is_early(plan)
    if journal.has_other_data(plan, data):
        stopped = _STOPPED in memory and journal.sent(plan)[-1].kind == CELL_TOTALS.name
        afresh = early or stopped
    else:
        # Later on, the new limits hold from here, and the other sites are not troubled.
        same = np.array_equal(memory.get(_LIMITS, ()), choices(limits)[_LIMITS])
        afresh = not same and early and is_early(plan, status.kind)
    return replace(plan, uid=secrets.token_hex(16)) if afresh else None


def announce(connection: Connection, journal: Journal, plan: Plan, replaced: Plan) -> None:
    try:
        connection.create(plan, replaced.uid)
    except InputError as error:
        raise StudyFailedError(
            f"The study {plan.name} has changed meanwhile.", "Run `fedpca status`, and join again."
        ) from error
    journal.end(replaced)


def keeps_consent(journal: Journal, own: Study[Any, Any], later: Plan, restarts: int) -> bool:
    """A site agrees anew if the roster has changed, or if it has sent sums of its values."""
    unchanged = later.sites == own.plan.sites and restarts <= _MOST_UNASKED
    return unchanged and "consent" in own.memory and journal.is_early(own.plan)


def needs_consent(plan: Plan, later: Plan) -> StudyFailedError:
    gone = ", ".join(sorted(set(plan.sites) - set(later.sites)))
    change = f"go on without {gone}" if gone else "start afresh, with its mended data"
    return StudyFailedError(f"It is proposed that {plan.name} {change}.", "Join again to agree.")
