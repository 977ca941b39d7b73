"""Which rows are set aside, and why. Such a row is in no sum, and is scored by projection."""

from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from fedpca.steps.ledger import hash_texts
from fedpca.steps.private import spending
from fedpca.steps.study import Study
from fedpca_common.arrays import Array, pack_json
from fedpca_common.errors import RefusedError


class Reason(IntEnum):
    FITTED = 0
    STANDS_ALONE = 1
    DUPLICATE = 2
    RELATIVE = 3
    LEDGER = 4
    RELATED_ACROSS_SITES = 5

    @property
    def label(self) -> str:
        return self.name.lower()


_WHY = {
    Reason.STANDS_ALONE: "that stand alone, so that sums would show them",
    Reason.DUPLICATE: "that repeat another",
    Reason.RELATIVE: "that are close relatives of another",
    Reason.RELATED_ACROSS_SITES: "that are duplicates or close relatives of one at another site",
    Reason.LEDGER: "so that no earlier study differs from this one in only a few rows",
}
WHERE_NAMED = "rows.csv names them."
#: Hashes of the features' names and of the rows' contents.
Hashes = Callable[[], tuple[Array, Array]]


def reasons_of(study: Study[Any, Any]) -> Array:
    return study.memory.get("reasons", np.zeros(study.everyone.n_rows, np.uint8))


def guard(study: Study[Any, Any], find: Callable[[], Array], hashes: Hashes) -> None:
    """`find` gives each row's `Reason`. A study that has begun keeps its rows."""
    begun = "reasons" in study.memory
    reasons = study.memory["reasons"] if begun else find().astype(np.uint8)
    if study.ledger:
        least, (features, contents) = study.limits.min_difference, hashes()
        least = 0 if begun or not least else least * max(4, study.plan.k) // 4
        entry = study.ledger.entry(features, _id_hashes(study), contents)
        fitted = study.ledger.mend(entry, features, reasons == Reason.FITTED, least)
        if not begun:
            reasons[~fitted & (reasons == Reason.FITTED)] = Reason.LEDGER
            _check_cost(study, reasons, least)
            rows = {
                name: hashes[fitted] for name, hashes in entry.items() if name != "ledger/features"
            }
            study.memory |= {**entry, **rows, "roster": pack_json(study.plan.sites)}
    study.memory["reasons"] = reasons
    restrict(study)
    study.limits.check_rows(study.plan, study.everyone.source, study.dataset.n_rows)


def set_aside_later(study: Study[Any, Any], rows: Array, reason: Reason, hashes: Hashes) -> None:
    """Set aside more rows before the first sum of them. The ledger then looks again."""
    refuse_if_costly(
        study, int(rows.sum()), _WHY[reason].removeprefix("that "), "Check the files for overlap."
    )
    reasons = np.where(rows, reason, study.memory.pop("reasons"))
    study.dataset = study.everyone
    study.notes[:] = [note for note in study.notes if not note.endswith(WHERE_NAMED)]
    guard(study, lambda: reasons, hashes)


def recheck(study: Study[Any, Any]) -> None:
    """Another study may have begun at this site while the user read the plan."""
    spending.check(study)
    if study.ledger and not study.ledger.still_holds():
        raise RefusedError(
            "Another study of nearly the same rows began at this site just now. Nothing was sent.",
            "Join again.",
        )


def _id_hashes(study: Study[Any, Any]) -> Array | None:
    """A family's ID is left out, since formats spell it in different ways."""
    ids = study.everyone.ids
    if ids is None:
        return None
    return hash_texts(
        map(repr, ids.select("IID").iter_rows() if "IID" in ids.columns else ids.iter_rows())
    )


def _check_cost(study: Study[Any, Any], reasons: Array, least: int) -> None:
    if (cost := np.count_nonzero(reasons == Reason.LEDGER)) > len(reasons) / 5:
        raise RefusedError(
            f"{study.everyone.source} differs from this site's earlier studies in fewer than "
            f"{least} rows, which the difference of the results would show. Hiding them would cost "
            f"{cost:,} of its {len(reasons):,} rows.",
            "Join with the same rows as before, or wait until more have changed. A smaller -k "
            "needs fewer, down to -k 4. If your privacy officer accepts the risk, lower "
            "--min-difference.",
        )


def refuse_if_costly(study: Study[Any, Any], count: int, what: str, next_step: str) -> None:
    if count > study.everyone.n_rows / 3:
        raise RefusedError(
            f"Over a third of the {study.everyone.n_rows:,} rows of {study.everyone.source} would "
            f"be set aside, since they {what}.",
            next_step,
        )


def count_reasons(reasons: Array) -> dict[Reason, int]:
    counts = np.bincount(reasons, minlength=len(Reason))
    return {reason: int(counts[reason]) for reason in Reason if reason and counts[reason]}


def restrict(study: Study[Any, Any]) -> None:
    """Narrow the study's dataset to the rows that are fitted."""
    reasons = reasons_of(study)
    if reasons.any() and study.dataset is study.everyone:
        study.dataset = study.everyone.with_rows(np.flatnonzero(reasons == Reason.FITTED))
        parts = [f"{count:,} {_WHY[reason]}" for reason, count in count_reasons(reasons).items()]
        study.notes.append(
            f"Of the {len(reasons):,} rows of {Path(study.everyone.source).name}, these are set "
            f"aside: {'; '.join(parts)}. They are in no sum, and get scores by projection. "
            + WHERE_NAMED
        )
