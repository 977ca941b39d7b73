"""Which key speaks for which site. It is consulted on every call, so a change acts at once."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

from fedpca_common.crypto import certificates
from fedpca_common.crypto.certificates import Holder
from fedpca_common.errors import InputError, RefusedError
from fedpca_common.storage.database import Database

SCHEMA = """
CREATE TABLE sites (
    name TEXT PRIMARY KEY,
    state TEXT NOT NULL CHECK (state IN ('invited', 'enrolled', 'revoked')),
    invite_key TEXT NOT NULL,
    site_key TEXT,
    expires REAL NOT NULL
);
CREATE TABLE revoked_keys (key TEXT PRIMARY KEY);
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
        rows = self._database.read("SELECT name, state, site_key, expires FROM sites ORDER BY 1")
        return [
            SiteRecord(name, state, key, datetime.fromtimestamp(expires, UTC))
            for name, state, key, expires in rows
        ]

    def _lookup(self, name: str) -> tuple[str | None, str | None, str | None]:
        rows = self._database.read(
            "SELECT state, invite_key, site_key FROM sites WHERE name = ?", name
        )
        return rows[0] if rows else (None, None, None)

    def invite(self, invite: Holder) -> None:
        """A site whose certificate has expired can be invited again, and may keep its key."""
        with self._database.transaction():
            if self._database.read(
                "SELECT 1 FROM sites WHERE name = ? AND state = 'enrolled' AND expires > ?",
                invite.name,
                time.time(),
            ):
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
            if self._database.read("SELECT 1 FROM revoked_keys WHERE key = ?", site.key_id):
                raise RefusedError(
                    "This site's key has been revoked, and cannot be enrolled again.",
                    "Run `fedpca enroll INVITE --new-key`.",
                )
            self._note(site)

    def renew(self, caller: Holder, renewed: Holder) -> None:
        with self._database.transaction():
            self.admit(caller)
            if renewed.key_id != caller.key_id:
                raise RefusedError("A renewal cannot change the site's key.", _ASK_FOR_INVITE)
            self._note(renewed)

    def _note(self, site: Holder) -> None:
        self._database.query(
            "UPDATE sites SET state = 'enrolled', site_key = ?, expires = ? WHERE name = ?",
            site.key_id,
            site.expires.timestamp(),
            site.name,
        )

    def revoke(self, name: str) -> None:
        with self._database.transaction():
            state, _, site_key = self._lookup(name)
            if state is None:
                raise InputError(f"There is no site {name!r}.", "Run `fedpca-coordinator sites`.")
            self._database.query("UPDATE sites SET state = 'revoked' WHERE name = ?", name)
            if site_key:
                self._database.query("INSERT OR IGNORE INTO revoked_keys VALUES (?)", site_key)

    def admit(self, caller: Holder) -> str:
        """The name of the site that a certificate speaks for."""
        if caller.role != certificates.SITE:
            raise RefusedError("An invite can only enroll.", "Run `fedpca enroll INVITE`.")
        if caller.expired:
            raise RefusedError(f"The certificate of {caller.name} has expired.", _ASK_FOR_INVITE)
        state, _, site_key = self._lookup(caller.name)
        if state is None:
            raise RefusedError(
                f"The coordinator has no record of site {caller.name}, as after a restore from a "
                "backup that is older than the site.",
                _ASK_FOR_INVITE,
            )
        if state != "enrolled" or site_key != caller.key_id:
            raise RefusedError(f"Site {caller.name} has been revoked.", _ASK_FOR_INVITE)
        return caller.name
