"""Studies, their questions and their answers. Each method is one transaction.

Parcels belong to a study and are named `N/question`, `N/answer/SITE`, `N/total` and `result`,
where N is the round. Masked answers go once they are summed, and all but the result goes when
the study ends.
"""

import time
from collections.abc import Callable

from fedpca_common.database import Database, Draft
from fedpca_common.errors import FedPCAError, InputError, ProtocolError
from fedpca_common.parcel import Header, Parcel
from fedpca_common.plan import Plan
from fedpca_common.status import Status
from fedpca_common.wire import failure_from_proto, failure_to_proto
from fedpca_proto.v1 import common_pb2, plan_pb2

SCHEMA = """
CREATE TABLE studies (
    name TEXT PRIMARY KEY,
    plan BLOB NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('open', 'done', 'failed')),
    round INTEGER NOT NULL DEFAULT 0,
    failure BLOB,
    ended REAL
);
CREATE TABLE members (site TEXT NOT NULL, study TEXT NOT NULL, PRIMARY KEY (site, study));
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
    (SELECT group_concat(site) FROM answers WHERE study = name AND answers.round = studies.round)
FROM studies LEFT JOIN rounds ON study = name AND rounds.round = studies.round
"""
_OF_SITE = "name IN (SELECT study FROM members WHERE site = ?)"


class Store:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.draft: Callable[[Header], Draft] = database.draft

    def create(self, plan: Plan) -> None:
        with self._database.transaction():
            for status in self._statuses("name = ?", plan.name):
                if status.plan == plan:
                    return
                raise InputError(f"The study name {plan.name!r} is taken.", "Choose another.")
            self._database.query(
                "INSERT INTO studies (name, plan, state) VALUES (?, ?, 'open')",
                plan.name,
                plan.to_proto().SerializeToString(),
            )
            for site in plan.sites:
                self._database.query("INSERT INTO members VALUES (?, ?)", site, plan.name)

    def _statuses(self, condition: str, *values: object) -> list[Status]:
        statuses = []
        for stored, state, number, kind, failure, answered in self._database.query(
            f"{_STATUS} WHERE {condition} ORDER BY studies.rowid DESC", *values
        ):
            plan = Plan.from_proto(plan_pb2.Plan.FromString(stored))
            done = set((answered or "").split(","))
            awaited = tuple(site for site in plan.sites if state == "open" and site not in done)
            error = failure_from_proto(common_pb2.Failure.FromString(failure)) if failure else None
            statuses.append(Status(plan, state, number, kind or "", awaited, error))
        return statuses

    def studies(self, site: str | None = None) -> list[Status]:
        return self._statuses(_OF_SITE, site) if site else self._statuses("true")

    def open_studies(self) -> list[Status]:
        return self._statuses("state = 'open'")

    def status(self, study: str, site: str) -> Status:
        """A non-member gets the same answer as for a study that does not exist."""
        for status in self._statuses(f"name = ? AND {_OF_SITE}", study, site):
            return status
        raise InputError(
            f"The study {study[:80]!r} is unknown, or site {site} is not a member of it.",
            "Run `fedpca status` to list this site's studies.",
        )

    def question(self, study: str, number: int) -> tuple[str, Parcel] | None:
        for (kind,) in self._database.query(
            "SELECT kind FROM rounds WHERE study = ? AND round = ?", study, number
        ):
            return kind, self._parcel(study, f"{number}/question")
        return None

    def _is_open(self, study: str) -> bool:
        return self._database.query("SELECT state FROM studies WHERE name = ?", study) == [
            ("open",)
        ]

    def ask(self, study: str, number: int, kind: str, question: Parcel) -> None:
        with self._database.drafted(question) as draft, self._database.transaction():
            if self._is_open(study):
                self._database.query("INSERT INTO rounds VALUES (?, ?, ?)", study, number, kind)
                self._database.query("UPDATE studies SET round = ? WHERE name = ?", number, study)
                self._database.keep(study, f"{number}/question", draft)

    def answered(self, study: str, number: int) -> set[str]:
        statement = "SELECT site FROM answers WHERE study = ? AND round = ?"
        return {site for (site,) in self._database.query(statement, study, number)}

    def has_answer(self, study: str, number: int, site: str, header: Header) -> bool:
        """Whether this very answer is stored. A different one is refused."""
        for (stored,) in self._database.query(
            "SELECT header FROM answers WHERE study = ? AND round = ? AND site = ?",
            study,
            number,
            site,
        ):
            if Header.from_bytes(stored) != header:
                raise ProtocolError(f"Site {site} has already answered round {number} differently.")
            return True
        return False

    def keep_answer(self, study: str, number: int, site: str, draft: Draft) -> None:
        with self._database.transaction():
            if self._is_open(study) and not self.has_answer(study, number, site, draft.header):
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

    def keep_total(self, study: str, number: int, total: Parcel) -> None:
        with self._database.drafted(total) as draft, self._database.transaction():
            if self._is_open(study):
                self._database.keep(study, f"{number}/total", draft)
                self._database.drop(study, f"{number}/answer/*")

    def total(self, study: str, number: int) -> Parcel | None:
        return self._database.parcel(study, f"{number}/total")

    def finish(self, study: str, result: Parcel) -> None:
        with self._database.drafted(result) as draft, self._database.transaction():
            if self._end(study, "done", None):
                self._database.keep(study, "result", draft)

    def fail(self, study: str, error: FedPCAError) -> None:
        with self._database.transaction():
            self._end(study, "failed", failure_to_proto(error).SerializeToString())

    def _end(self, study: str, state: str, failure: bytes | None) -> bool:
        if not self._is_open(study):
            return False
        self._database.query(
            "UPDATE studies SET state = ?, failure = ?, ended = ? WHERE name = ?",
            state,
            failure,
            time.time(),
            study,
        )
        self._database.query("DELETE FROM rounds WHERE study = ?", study)
        self._database.query("DELETE FROM answers WHERE study = ?", study)
        self._database.drop(study)
        return True

    def result(self, study: str) -> Parcel:
        return self._parcel(study, "result")

    def _parcel(self, study: str, name: str) -> Parcel:
        parcel = self._database.parcel(study, name)
        if parcel is None:
            raise InputError(f"The study {study!r} has ended, and its {name} is gone.")
        return parcel
