"""What a site remembers: its studies, their rows, all it has sent, and its peers' keys.

An answer is recorded before it is sent, so the journal is also the audit log, and a retry sends
the same bytes. A study is known by its plan's digest, since its name can be used again. Its
files start with that digest, so that one join can tidy up beside another that is writing.
"""

import hashlib
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from fedpca.steps.conversation import Question
from fedpca.steps.ledger import Ledger
from fedpca.steps.study import Study
from fedpca_common.arrays import Array, Arrays, unpack_names
from fedpca_common.errors import ProtocolError, RefusedError
from fedpca_common.protocol.plan import Plan
from fedpca_common.protocol.rounds import Round
from fedpca_common.steps.succession import is_early
from fedpca_common.storage.database import Database
from fedpca_common.transport.parcel import Parcel, ParcelHeader, describe

# What the audit log shows for a graph, in place of a study's name. No study can have it.
_GRAPHS = "(communities)"

# A study is over a day after its deadline, whatever the clocks say.
_GRACE_SECONDS = 86_400
# A study's memory outlasts its other parcels, so it has an owner of its own.
_MEMORY = "memory "
_SCRATCH = "scratch/"

_SCHEMA = """
CREATE TABLE studies (
    plan TEXT PRIMARY KEY, name TEXT NOT NULL, uid TEXT NOT NULL, deadline INTEGER NOT NULL,
    data BLOB NOT NULL, secret BLOB, withdrawal INTEGER
);
CREATE TABLE answers (
    plan TEXT NOT NULL, round INTEGER NOT NULL, kind TEXT NOT NULL, question BLOB NOT NULL,
    masked INTEGER NOT NULL, shape TEXT NOT NULL, bytes INTEGER NOT NULL, digest BLOB NOT NULL,
    time REAL NOT NULL, PRIMARY KEY (plan, round)
);
CREATE TABLE peers (name TEXT PRIMARY KEY, key_id TEXT NOT NULL);
"""


def _to_format_2(database: Database) -> None:
    """No study of the earlier protocol can go on. One that has finished can still be fetched."""
    database.script(
        "ALTER TABLE answers ADD COLUMN discloses TEXT NOT NULL DEFAULT '';"
        "UPDATE answers SET discloses = kind;"
        "UPDATE studies SET secret = NULL;"
        "CREATE TABLE ledger (key BLOB NOT NULL)"
    )
    database.query("INSERT INTO ledger VALUES (?)", secrets.token_bytes(32))
    for (owner,) in database.query("SELECT plan FROM studies"):
        database.erase(owner)


_MIGRATIONS = (_to_format_2,)


class RepeatError(ProtocolError):
    """A round was asked again, and the site does not have the very same answer to send."""


@dataclass(frozen=True)
class AuditEntry:
    """One thing that left the site. `digest` is the SHA-256 of its bytes."""

    time: datetime
    study: str
    round: int
    kind: str
    masked: bool
    shape: str
    bytes: int
    digest: str
    discloses: str


class Journal:
    """One that is not `durable` ends with its process, so it keeps nothing for a restart."""

    def __init__(self, path: Path, *, durable: bool = True) -> None:
        self._database = Database(path, _SCHEMA, _MIGRATIONS, durable=durable, shared=True)
        self._durable = durable
        self._stored: dict[tuple[str, str], Array] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def has_begun(self, plan: Plan, data: bytes) -> bool:
        """Whether the site has agreed to this plan. Another plan or other data is refused."""
        begun = False
        for known, uid, known_data, secret, deadline in self._database.query(
            "SELECT plan, uid, data, secret, deadline FROM studies WHERE name = ?", plan.name
        ):
            if known == plan.digest.hex() or (uid == plan.uid and secret is None):
                begun = True
                if known_data != hashlib.sha256(data).digest():
                    raise RefusedError(
                        f"The data is not what this site joined the study {plan.name} with.",
                        "Pass the same data and reading options. Its sums have been sent, so other "
                        "data needs another study.",
                    )
            elif uid == plan.uid:
                raise plan_changed(plan.name)
            elif secret is not None and deadline == plan.deadline and self._shrinks_to(known, plan):
                # The study has started afresh, and the site is now asked to agree to that.
                self._end(known, None)
            elif secret is not None:
                # Consent that was meant to resume one study must not begin another.
                self._end(known, None)
                raise RefusedError(
                    f"The study {plan.name} that this site had joined is gone, and a new one has "
                    "its name. Nothing was sent to the new one.",
                    "Join again to see the new plan.",
                )
        return begun

    def begin(
        self, plan: Plan, data: bytes, secret: bytes, memory: Arrays, check: Callable[[], None]
    ) -> None:
        """`check` runs while no other study can begin."""
        with self._storing(plan, memory, {}):
            check()
            self._database.query(
                "INSERT INTO studies VALUES (?, ?, ?, ?, ?, ?, NULL)",
                *(plan.digest.hex(), plan.name, plan.uid, plan.deadline),
                *(hashlib.sha256(data).digest(), secret),
            )

    @contextmanager
    def _storing(self, plan: Plan, memory: Arrays, scratch: Arrays) -> Iterator[None]:
        """A transaction that also stores whatever has been replaced in these two."""
        owner, database = plan.digest.hex(), self._database
        arrays = {(_MEMORY + owner, name): array for name, array in memory.items()}
        arrays |= {(owner, _SCRATCH + name): array for name, array in scratch.items()}
        with ExitStack() as stack:
            drafts = {
                place: stack.enter_context(database.drafted(Parcel.pack({"": array}), owner))
                for place, array in arrays.items()
                if self._durable and array is not self._stored.get(place)
            }
            with database.transaction():
                yield
                for place, draft in drafts.items():
                    database.drop(*place)
                    database.keep(*place, draft)
        self._stored |= arrays if self._durable else {}

    def _arrays(self, owner: str, prefix: str = "") -> dict[str, Array]:
        names = [name for name in self._database.names(owner) if name.startswith(prefix)]
        parcels = {name: self._database.parcel(owner, name) for name in names}
        return {name.removeprefix(prefix): p.arrays()[""] for name, p in parcels.items() if p}

    def _shrinks_to(self, owner: str, plan: Plan) -> bool:
        memory = self._arrays(_MEMORY + owner)
        roster = unpack_names(memory["roster"]) if "roster" in memory else ()
        if set(plan.sites) == set(roster):
            return self._is_early(owner, plan)
        return "disclosed" not in memory and set(plan.sites) < set(roster)

    def _is_early(self, owner: str, plan: Plan) -> bool:
        kinds = self._database.query("SELECT DISTINCT kind FROM answers WHERE plan = ?", owner)
        return all(is_early(plan, kind) for (kind,) in kinds)

    def is_early(self, plan: Plan) -> bool:
        """Whether the site has sent no sum of its rows' values."""
        return self._is_early(plan.digest.hex(), plan)

    def has_other_data(self, plan: Plan, data: bytes) -> bool:
        statement = "SELECT 1 FROM studies WHERE plan = ? AND data != ?"
        return bool(
            self._database.query(statement, plan.digest.hex(), hashlib.sha256(data).digest())
        )

    def remember(self, plan: Plan, memory: Arrays) -> None:
        """Add to a study's memory between answers."""
        with self._storing(plan, memory, {}):
            pass

    def recall(self, plan: Plan) -> tuple[dict[str, Array], dict[str, Array]]:
        """The study's memory and scratch, as they were stored with its last answer."""
        owner = plan.digest.hex()
        return self._arrays(_MEMORY + owner), self._arrays(owner, _SCRATCH)

    def ledger(self, plan: Plan, replaced: Plan | None = None) -> Ledger:
        """A study that this one has `replaced` will send nothing more."""
        idle = replaced.digest.hex() if replaced else None

        def others() -> dict[str, Arrays]:
            rows = self._database.query("SELECT plan, secret FROM studies WHERE uid != ?", plan.uid)
            found = ((owner, secret, self._arrays(_MEMORY + owner)) for owner, secret in rows)
            return {
                owner: memory
                for owner, secret, memory in found
                if (secret and owner != idle) or "disclosed" in memory
            }

        return Ledger(self._database.query("SELECT key FROM ledger")[0][0], others)

    def deadline(self, study: str) -> float | None:
        """That of a study in which the site has unfinished business, if it has any."""
        ((deadline,),) = self._database.query(
            "SELECT max(deadline) FROM studies "
            "WHERE name = ? AND (secret NOT NULL OR withdrawal NOT NULL)",
            study,
        )
        return None if deadline is None else float(deadline)

    def secret(self, plan: Plan) -> bytes | None:
        """The site's study key, or None once its part has ended."""
        rows = self._database.query("SELECT secret FROM studies WHERE plan = ?", plan.digest.hex())
        return rows[0][0] if rows else None

    def end(self, plan: Plan, withdrawal: int | None = None) -> None:
        """Forget the study key and the stored arrays. The audit log stays.

        `withdrawal` is a reason that the coordinator has yet to hear.
        """
        self._end(plan.digest.hex(), withdrawal)

    def _end(self, owner: str, withdrawal: int | None) -> None:
        with self._database.transaction():
            self._database.query(
                "UPDATE studies SET secret = NULL, withdrawal = ? WHERE plan = ?", withdrawal, owner
            )
            self._database.erase(owner)
        self._database.sweep(lambda file: not file.startswith(owner))

    def withdrawals(self) -> list[tuple[str, str, int]]:
        """The name, uid and reason of each withdrawal that has not been delivered."""
        return self._database.query(
            "SELECT name, uid, withdrawal FROM studies WHERE withdrawal NOT NULL"
        )

    def tidy(self, ended: Iterable[str] = ()) -> None:
        """Let go of the studies with these uids, of overdue ones, and of their stray files."""
        over, now = set(ended), time.time()
        for owner, uid, deadline in self._database.query(
            "SELECT plan, uid, deadline FROM studies WHERE secret NOT NULL OR withdrawal NOT NULL"
        ):
            if uid in over or deadline + _GRACE_SECONDS < now:
                self._end(owner, None)
        statement = "SELECT 1 FROM studies WHERE plan = substr(?, 1, 64) AND secret NOT NULL"
        self._database.sweep(lambda file: bool(self._database.query(statement, file)))

    def record(
        self, plan: Plan, question: Question, answer: Parcel, round_: Round, study: Study[Any, Any]
    ) -> None:
        database, owner, header = self._database, plan.digest.hex(), answer.header
        with (
            database.drafted(
                Parcel.pack(question.notices if self._durable else {}), owner
            ) as notices,
            database.drafted(answer, owner) as draft,
            self._storing(plan, study.memory, study.scratch),
        ):
            database.query(
                "INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                *(owner, question.round, question.kind, question.digest, round_.masked),
                *(describe(header.layout), header.length, header.digest, time.time()),
                round_.discloses,
            )
            database.drop(owner, "*/answer")
            database.keep(owner, f"{question.round}/answer", draft)
            if notices.header.layout:
                database.keep(owner, f"{question.round}/notices", notices)

    def record_graph(self, header: ParcelHeader) -> None:
        """Call this before sending. The entry is a finished study with one readable answer."""
        owner, now = secrets.token_hex(32), time.time()
        with self._database.transaction():
            self._database.query(
                "INSERT INTO studies (plan, name, uid, deadline, data) VALUES (?, ?, '', ?, ?)",
                *(owner, _GRAPHS, int(now), header.digest),
            )
            self._database.query(
                "INSERT INTO answers VALUES (?, 1, 'graph', x'', 0, ?, ?, ?, ?, ?)",
                *(owner, describe(header.layout), header.length, header.digest, now),
                "all edges of a graph",
            )

    def history(self, plan: Plan) -> Iterator[tuple[str, bytes, Arrays]]:
        """The kind, question digest and notices of each round so far."""
        owner = plan.digest.hex()
        for number, kind, question in self._database.query(
            "SELECT round, kind, question FROM answers WHERE plan = ? ORDER BY round", owner
        ):
            notices = self._database.parcel(owner, f"{number}/notices")
            yield kind, question, notices.arrays() if notices else {}

    def recorded_answer(self, plan: Plan, question: Question) -> Parcel | None:
        """The answer to send again, or None for a new round. A changed question is refused."""
        owner = plan.digest.hex()
        for (asked,) in self._database.query(
            "SELECT question FROM answers WHERE plan = ? AND round = ?", owner, question.round
        ):
            answer = self._database.parcel(owner, f"{question.round}/answer")
            if asked != question.digest or answer is None:
                raise RepeatError(
                    f"The coordinator asked a second question for round {question.round}, or went "
                    "back to it, as after a restore from a backup. Nothing was sent in reply.",
                    "Ask the operator what happened, and create the study again.",
                )
            return answer
        return None

    def pin(self, identities: Mapping[str, str]) -> None:
        """Trust these identity keys from now on, once the user has accepted them."""
        with self._database.transaction():
            for site, key_id in identities.items() if self._durable else ():
                self._database.query("INSERT OR IGNORE INTO peers VALUES (?, ?)", site, key_id)

    def peers(self) -> dict[str, str]:
        return dict(self._database.query("SELECT name, key_id FROM peers ORDER BY name"))

    def trust(self, site: str, key_id: str) -> None:
        self._database.query("INSERT OR REPLACE INTO peers VALUES (?, ?)", site, key_id)

    def audit(self, study: str | None = None) -> list[AuditEntry]:
        """What left the site in every study of this name, or in all."""
        return self._entries("name = coalesce(?, name)", study)

    def sent(self, plan: Plan) -> list[AuditEntry]:
        """What left the site in this very study, also before it was started afresh."""
        return self._entries("name = ? AND deadline = ?", plan.name, plan.deadline)

    def _entries(self, condition: str, *values: object) -> list[AuditEntry]:
        rows = self._database.query(
            "SELECT time, name, round, kind, masked, shape, bytes, digest, discloses "
            f"FROM answers JOIN studies USING (plan) WHERE {condition} ORDER BY answers.rowid",
            *values,
        )
        return [
            AuditEntry(
                datetime.fromtimestamp(when, UTC),
                name,
                number,
                kind,
                bool(masked),
                shape,
                size,
                digest.hex(),
                discloses,
            )
            for when, name, number, kind, masked, shape, size, digest, discloses in rows
        ]


def plan_changed(study: str) -> ProtocolError:
    return ProtocolError(
        f"The plan or roster of the study {study} is not the one that this site agreed to.",
        "Tell the other sites and the operator, and create a study with a new name.",
    )
