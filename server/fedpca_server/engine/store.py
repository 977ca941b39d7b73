"""Studies, their questions and their answers. Each method is one transaction.

A study is known by its plan's uid, since its name can pass to a later one. Its parcels are named
`N/question`, `N/answer/SITE`, `N/total` and `result`, where N is the round. Masked answers go
once they are summed, and all but the result goes when the study ends.
"""

import time
from collections.abc import Callable

from fedpca_common import limits
from fedpca_common.arrays import Arrays
from fedpca_common.errors import (
    FedPCAError,
    InputError,
    ProtocolError,
    RefusedError,
    StudyFailedError,
)
from fedpca_common.protocol.plan import Plan
from fedpca_common.protocol.status import Status, parse_plan
from fedpca_common.steps.succession import check_successor
from fedpca_common.storage.database import Database
from fedpca_common.storage.drafts import Draft
from fedpca_common.transport.parcel import Parcel, ParcelHeader
from fedpca_common.transport.wire import failure_from_proto, failure_to_proto
from fedpca_proto.v1 import common_pb2

SCHEMA = """
CREATE TABLE studies (
    uid TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    creator TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('open', 'done', 'failed')),
    round INTEGER NOT NULL DEFAULT 0,
    ended REAL,
    failure BLOB,
    plan BLOB NOT NULL
);
CREATE INDEX studies_by_state ON studies (state, creator);
CREATE TABLE members (study TEXT NOT NULL, site TEXT NOT NULL, PRIMARY KEY (study, site));
CREATE INDEX members_by_site ON members (site);
CREATE TABLE rounds (
    study TEXT NOT NULL, round INTEGER NOT NULL, kind TEXT NOT NULL, PRIMARY KEY (study, round)
);
CREATE TABLE answers (
    study TEXT NOT NULL, round INTEGER NOT NULL, site TEXT NOT NULL, header BLOB NOT NULL,
    PRIMARY KEY (study, round, site)
);
"""

_STATUS = """
SELECT plan, state, studies.round, kind, failure,
    (SELECT group_concat(site) FROM answers WHERE study = uid AND answers.round = studies.round)
FROM studies LEFT JOIN rounds ON study = uid AND rounds.round = studies.round
"""


def _gone() -> StudyFailedError:
    return StudyFailedError(
        "The coordinator no longer has this study. It was deleted or replaced, or is newer than "
        "the backup that was restored.",
        "Run `fedpca status`. Join a new study of that name, or create one.",
    )


class StudyStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.scrub = database.scrub
        self.draft: Callable[[ParcelHeader], Draft] = database.draft

    def create(self, plan: Plan, creator: str, replaces: str = "") -> None:
        """A member may take over the name of a failed study, or of one that it `replaces`."""
        with self._database.transaction():
            for status in self._statuses("name = ? OR uid = ?", plan.name, plan.uid):
                if status.plan == plan:
                    return
                member = creator in status.plan.sites
                if member and status.plan.uid == replaces:
                    check_successor(status, plan)
                replaceable = member and (status.state == "failed" or status.plan.uid == replaces)
                if not replaceable or status.plan.uid == plan.uid:
                    raise InputError(
                        f"The study name {plan.name!r} is taken.",
                        "Choose another. Or free it: with `fedpca cancel` if that study is yours "
                        "and still open, or else by asking the operator to delete it.",
                    )
                self._forget(status.plan.uid)
            self._check_room(creator)
            self._database.query(
                "INSERT INTO studies (uid, name, creator, state, plan) VALUES (?, ?, ?, 'open', ?)",
                *(plan.uid, plan.name, creator, plan.to_proto().SerializeToString()),
            )
            for site in plan.sites:
                self._database.query("INSERT INTO members VALUES (?, ?)", plan.uid, site)

    def _check_room(self, creator: str) -> None:
        ((every, own),) = self._database.read(
            "SELECT count(*), total(creator = ?) FROM studies WHERE state = 'open'", creator
        )
        for holder, count, most in (
            (f"Site {creator}", own, limits.MAX_OPEN_STUDIES_PER_SITE),
            ("The coordinator", every, limits.MAX_OPEN_STUDIES),
        ):
            if count >= most:
                raise RefusedError(
                    f"{holder} already has {most:,} open studies, which is the limit.",
                    "Let one end, or cancel one.",
                )

    def _statuses(self, condition: str, *values: object, limit: int = -1) -> list[Status]:
        statuses = []
        for stored, state, number, kind, failure, answered in self._database.read(
            f"{_STATUS} WHERE {condition} ORDER BY studies.rowid DESC LIMIT ?", *values, limit
        ):
            plan, done = parse_plan(stored), set((answered or "").split(","))
            awaited = tuple(site for site in plan.sites if state == "open" and site not in done)
            error = failure_from_proto(common_pb2.Failure.FromString(failure)) if failure else None
            statuses.append(Status(plan, state, number, kind or "", awaited, error))
        return statuses

    def studies(self) -> list[Status]:
        return self._statuses("true")

    def studies_of(self, site: str, limit: int) -> list[Status]:
        condition = "uid IN (SELECT study FROM members WHERE site = ?)"
        return self._statuses(condition, site, limit=limit)

    def open_studies(self) -> list[Status]:
        return self._statuses("state = 'open'")

    def open_uids(self) -> set[str]:
        return {
            uid for (uid,) in self._database.read("SELECT uid FROM studies WHERE state = 'open'")
        }

    def count_by_state(self) -> dict[str, int]:
        return dict(self._database.read("SELECT state, count(*) FROM studies GROUP BY state"))

    def find(self, name: str, site: str, uid: str = "") -> str:
        """A study's uid. A non-member gets the same answer as for a study that does not exist."""
        for (found,) in self._database.read(
            "SELECT uid FROM studies JOIN members ON study = uid WHERE name = ? AND site = ?",
            name,
            site,
        ):
            if uid in ("", found):
                return str(found)
        if uid:
            raise _gone()
        raise InputError(
            f"The study {name[:80]!r} is unknown, or site {site} is not, or no longer, a member of "
            "it.",
            "Run `fedpca status` to list this site's studies. Ended ones are deleted in time.",
        )

    def status(self, study: str) -> Status:
        for status in self._statuses("uid = ?", study):
            return status
        raise _gone()

    def delete(self, name: str, *, even_open: bool = False) -> None:
        with self._database.transaction():
            found = self._database.read("SELECT uid FROM studies WHERE name = ?", name)
            if not found:
                raise InputError(
                    f"There is no study {name!r}.", "Run `fedpca-coordinator studies`."
                )
            if self.is_open(found[0][0]) and not even_open:
                raise InputError(
                    f"The study {name} is still open.", "Let it end, or pass --force to end it."
                )
            self._forget(found[0][0])

    def expire(self, ended_before: float) -> list[str]:
        """Delete old studies with their results, and return their names."""
        old = self._database.read("SELECT uid, name FROM studies WHERE ended < ?", ended_before)
        for uid, _ in old:
            with self._database.transaction():
                self._forget(uid)
        return [name for _, name in old]

    def _forget(self, study: str) -> None:
        self._drop_rounds(study)
        self._database.query("DELETE FROM members WHERE study = ?", study)
        self._database.query("DELETE FROM studies WHERE uid = ?", study)

    def _drop_rounds(self, study: str) -> None:
        self._database.query("DELETE FROM rounds WHERE study = ?", study)
        self._database.query("DELETE FROM answers WHERE study = ?", study)
        self._database.erase(study)

    def question(self, study: str, number: int) -> tuple[str, Parcel] | None:
        for (kind,) in self._database.read(
            "SELECT kind FROM rounds WHERE study = ? AND round = ?", study, number
        ):
            return kind, self._parcel(study, f"{number}/question")
        return None

    def is_open(self, study: str) -> bool:
        return self._database.read("SELECT state FROM studies WHERE uid = ?", study) == [("open",)]

    def ask(self, study: str, number: int, kind: str, arrays: Arrays) -> Parcel:
        question = Parcel.pack(arrays)
        with self._database.drafted(question) as draft, self._database.transaction():
            if self.is_open(study):
                self._database.query("INSERT INTO rounds VALUES (?, ?, ?)", study, number, kind)
                self._database.query("UPDATE studies SET round = ? WHERE uid = ?", number, study)
                self._database.keep(study, f"{number}/question", draft)
        return question

    def answered(self, study: str, number: int) -> set[str]:
        statement = "SELECT site FROM answers WHERE study = ? AND round = ?"
        return {site for (site,) in self._database.read(statement, study, number)}

    def has_answer(self, study: str, number: int, site: str, header: ParcelHeader) -> bool:
        """Whether this very answer is stored. A different one is refused."""
        for (stored,) in self._database.read(
            "SELECT header FROM answers WHERE study = ? AND round = ? AND site = ?",
            study,
            number,
            site,
        ):
            if ParcelHeader.from_bytes(stored) != header:
                raise ProtocolError(f"Site {site} has already answered round {number} differently.")
            return True
        return False

    def check_quota(self, number: int, site: str, header: ParcelHeader) -> None:
        """A study's first answer is the site's list of features, whose size is its own choice."""
        if number > 1:
            return
        held = self._database.read("SELECT header FROM answers WHERE round = 1 AND site = ?", site)
        used = sum(ParcelHeader.from_bytes(stored).length for (stored,) in held)
        if used + header.length > limits.MAX_LISTING_BYTES_PER_SITE:
            raise RefusedError(
                f"Site {site} has {used:,} bytes of feature lists in open studies, and "
                f"{header.length:,} more would pass its quota of "
                f"{limits.MAX_LISTING_BYTES_PER_SITE:,}.",
                "Let one of its studies end, or cancel one.",
            )

    def keep_answer(self, study: str, number: int, site: str, draft: Draft) -> None:
        with self._database.transaction():
            if self.is_open(study) and not self.has_answer(study, number, site, draft.header):
                self.check_quota(number, site, draft.header)
                self._database.query(
                    "INSERT INTO answers VALUES (?, ?, ?, ?)",
                    study,
                    number,
                    site,
                    draft.header.to_bytes(),
                )
                self._database.keep(study, f"{number}/answer/{site}", draft)

    def answer(self, study: str, number: int, site: str) -> Parcel:
        return self._parcel(study, f"{number}/answer/{site}")

    def keep_total(self, study: str, number: int, arrays: Arrays) -> Parcel:
        total = Parcel.pack(arrays)
        with self._database.drafted(total) as draft, self._database.transaction():
            if self.is_open(study):
                self._database.keep(study, f"{number}/total", draft)
                self._database.drop(study, f"{number}/answer/*")
        return total

    def total(self, study: str, number: int) -> Parcel | None:
        return self._database.parcel(study, f"{number}/total")

    def finish(self, study: str, result: Arrays) -> None:
        with self._database.drafted(Parcel.pack(result)) as draft, self._database.transaction():
            if self._end(study, "done", None):
                self._database.keep(study, "result", draft)

    def fail(self, study: str, error: FedPCAError) -> None:
        with self._database.transaction():
            self._end(study, "failed", failure_to_proto(error).SerializeToString())

    def _end(self, study: str, state: str, failure: bytes | None) -> bool:
        if not self.is_open(study):
            return False
        self._database.query(
            "UPDATE studies SET state = ?, failure = ?, ended = ? WHERE uid = ?",
            state,
            failure,
            time.time(),
            study,
        )
        self._drop_rounds(study)
        return True

    def result(self, study: str) -> Parcel:
        return self._parcel(study, "result")

    def _parcel(self, study: str, name: str) -> Parcel:
        parcel = self._database.parcel(study, name)
        if parcel is None:
            raise _gone()
        return parcel
