"""Which key speaks for which site. It is consulted on every call, so a change acts at once."""

from dataclasses import dataclass
from datetime import UTC, datetime

from fedpca_common import certificates
from fedpca_common.certificates import Holder
from fedpca_common.database import Database
from fedpca_common.errors import InputError, RefusedError

SCHEMA = """
CREATE TABLE sites (
    name TEXT PRIMARY KEY,
    state TEXT NOT NULL CHECK (state IN ('invited', 'enrolled', 'revoked')),
    invite_key TEXT NOT NULL,
    site_key TEXT,
    expires REAL NOT NULL
);
"""

_ASK_FOR_INVITE = "Ask the operator for a new invite."


@dataclass(frozen=True)
class SiteRecord:
    """`expires` is that of the invite until the site enrolls, and then of its certificate."""

    name: str
    state: str
    key_id: str | None
    expires: datetime


class Registry:
    def __init__(self, database: Database) -> None:
        self._database = database

    def sites(self) -> list[SiteRecord]:
        rows = self._database.query("SELECT name, state, site_key, expires FROM sites ORDER BY 1")
        return [
            SiteRecord(name, state, key, datetime.fromtimestamp(expires, UTC))
            for name, state, key, expires in rows
        ]

    def _lookup(self, name: str) -> tuple[str | None, str | None, str | None]:
        rows = self._database.query(
            "SELECT state, invite_key, site_key FROM sites WHERE name = ?", name
        )
        return rows[0] if rows else (None, None, None)

    def invite(self, invite: Holder) -> None:
        with self._database.transaction():
            if self._lookup(invite.name)[0] == "enrolled":
                raise InputError(
                    f"Site {invite.name} is already enrolled.",
                    f"If it lost its key, run `fedpca-coordinator revoke {invite.name}` first.",
                )
            self._database.query(
                "INSERT OR REPLACE INTO sites VALUES (?, 'invited', ?, NULL, ?)",
                invite.name,
                invite.key_id,
                invite.expires.timestamp(),
            )

    def enroll(self, invite: Holder, site: Holder) -> None:
        """Spend an invite on a key. A retry with the same key is harmless."""
        if invite.role != certificates.INVITE:
            raise RefusedError("Only an invite can enroll.", _ASK_FOR_INVITE)
        if invite.expired:
            raise RefusedError("The invite has expired.", _ASK_FOR_INVITE)
        with self._database.transaction():
            state, invite_key, site_key = self._lookup(invite.name)
            if state == "revoked" or invite_key != invite.key_id:
                raise RefusedError("The invite was revoked or replaced.", _ASK_FOR_INVITE)
            if site_key not in (None, site.key_id):
                raise RefusedError(
                    "The invite has already been used.",
                    "If not by you, tell the operator at once. Otherwise use that --home.",
                )
            self._database.query(
                "UPDATE sites SET state = 'enrolled', site_key = ?, expires = ? WHERE name = ?",
                site.key_id,
                site.expires.timestamp(),
                invite.name,
            )

    def revoke(self, name: str) -> None:
        statement = "UPDATE sites SET state = 'revoked' WHERE name = ? RETURNING name"
        if not self._database.query(statement, name):
            raise InputError(f"There is no site {name!r}.", "Run `fedpca-coordinator sites`.")

    def admit(self, caller: Holder) -> str:
        """The name of the site that a certificate speaks for."""
        if caller.role != certificates.SITE:
            raise RefusedError("An invite can only enroll.", "Run `fedpca enroll INVITE`.")
        if caller.expired:
            raise RefusedError(f"The certificate of {caller.name} has expired.", _ASK_FOR_INVITE)
        state, _, site_key = self._lookup(caller.name)
        if state != "enrolled" or site_key != caller.key_id:
            raise RefusedError(f"Site {caller.name} has been revoked.", _ASK_FOR_INVITE)
        return caller.name
