"""An institution's handle on its coordinator: enroll once, then create and join studies."""

import os
import re
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import filelock

from fedpca.api.results import Result
from fedpca.matrices.rehearsal import compiling_ahead
from fedpca.readers.bounds import with_bounds
from fedpca.readers.opening import listed
from fedpca.readers.sources import ReadOptions, open_dataset
from fedpca.site import restart
from fedpca.site.connection import Connection, StudyKey
from fedpca.site.enrollment import enroll, renew_if_due
from fedpca.site.exchange import Exchange
from fedpca.site.home import DEFAULT_HOME, Home
from fedpca.site.journal import AuditEntry, Journal
from fedpca.site.progress import Progress
from fedpca.site.retry import retry_until
from fedpca.steps.limits import SiteLimits
from fedpca.steps.study import Study
from fedpca_common.crypto import certificates
from fedpca_common.crypto.credentials import Credentials
from fedpca_common.errors import (
    DeadlineError,
    FedPCAError,
    InputError,
    ProtocolError,
    RefusedError,
    StudyFailedError,
)
from fedpca_common.limits import MAX_DEADLINE_DAYS
from fedpca_common.options import check_range, split_options
from fedpca_common.protocol.plan import DEFAULT_DEADLINE_DAYS, Plan, StudyOptions, check_name
from fedpca_common.protocol.status import Status
from fedpca_common.steps.succession import succeeds, sums_sent
from fedpca_proto.v1.study_pb2 import CANCEL_REASON_UNSPECIFIED

# Enough for a restart. A longer silence at first contact is more likely a mistake than an outage.
_FIRST_CONTACT_SECONDS = 10


def _home(folder: str | os.PathLike[str] | None) -> Home:
    return Home(Path(folder or os.environ.get("FEDPCA_HOME") or DEFAULT_HOME))


class Site:
    """An enrolled site. `home` defaults to FEDPCA_HOME, and then to the user's data folder."""

    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        self.home = _home(home)
        if not self.home.identity.exists():
            raise InputError(
                f"No site is enrolled in {self.home.folder}.",
                "Run `fedpca enroll INVITE`, or pass the right --home.",
            )
        self.credentials = Credentials.load(self.home.identity, certificates.SITE)
        self.name = self.credentials.holder.name

    @classmethod
    def enroll(
        cls,
        invite: str | os.PathLike[str],
        home: str | os.PathLike[str] | None = None,
        *,
        new_key: bool = False,
    ) -> Self:
        """Make the site's key, which never leaves `home`, and spend the invite on it.

        A site that is already in `home` keeps its key, unless `new_key` is true.
        """
        place = _home(home)
        enroll(place, Path(invite), new_key=new_key)
        return cls(place.folder)

    def connect(self) -> Connection:
        """Open a connection, after renewing the site's certificate if that is due."""
        self.credentials = renew_if_due(self.home, self.credentials)
        return Connection(self.credentials)

    def create(
        self,
        study: str,
        sites: Iterable[str],
        *,
        deadline: float = DEFAULT_DEADLINE_DAYS,
        **options: Any,
    ) -> Status:
        """Open a study. `deadline` is in days, and `options` are those of `StudyOptions`."""
        (chosen,) = split_options(with_bounds(options), StudyOptions)
        plan = Plan.draft(study, sites, chosen, deadline)
        with self.connect() as connection:
            return connection.create(plan)

    def status(self, study: str) -> Status:
        return self._ask(lambda connection: [connection.status(study)])[0]

    def studies(self) -> list[Status]:
        return self._ask(Connection.studies)

    def cancel(self, study: str) -> Status:
        """End an open study for all its sites."""
        (ended,) = self._ask(lambda line: [line.cancel(study, CANCEL_REASON_UNSPECIFIED)])
        return ended

    def drop(self, study: str, site: str) -> Status:
        """Let a study go on without a site that is gone, if no sum has been asked for yet.

        Each of the others must then agree to the new roster.
        """
        plan = self.status(study).plan
        if site not in plan.sites or site == self.name:
            raise InputError(f"{site!r} is not another site of {study}.", "Run `fedpca status`.")
        rest = tuple(name for name in plan.sites if name != site)
        with self.connect() as connection, Journal(self.home.journal) as journal:
            if plan.masked and "disclosed" in journal.recall(plan)[0]:
                raise sums_sent()
            status = connection.create(
                replace(plan, uid=secrets.token_hex(16), sites=rest), plan.uid
            )
            journal.end(plan)
        return status

    def _ask(self, call: Callable[[Connection], list[Status]]) -> list[Status]:
        """Deliver any withdrawal that is owed, and let go of the studies that have ended."""
        with self.connect() as connection:
            owed, ended = [], []
            # A full disk must not keep a site from watching or cancelling a study.
            with suppress(OSError), Journal(self.home.journal) as journal:
                owed = journal.withdrawals()
            for name, uid, reason in owed:
                # The coordinator may have deleted that study.
                with suppress(StudyFailedError):
                    connection.cancel(StudyKey(name, uid), reason)
                ended.append(uid)
            statuses = call(connection)
        with suppress(OSError), Journal(self.home.journal) as journal:
            journal.tidy([*ended, *(item.plan.uid for item in statuses if item.state != "open")])
        return statuses

    def peers(self) -> dict[str, str]:
        """The identity key that this site trusts for each of its peers."""
        with Journal(self.home.journal) as journal:
            return journal.peers()

    def trust(self, site: str, key: str) -> None:
        """Accept a peer's new identity key, or its first before any study."""
        if not re.fullmatch("[0-9a-f]{64}", key := key.strip().lower()):
            raise InputError("A key is 64 hex digits.", "Copy it from `fedpca peers` at that site.")
        with Journal(self.home.journal) as journal:
            journal.trust(check_name(site, "site"), key)

    def audit(self, study: str | None = None) -> list[AuditEntry]:
        """All that has left this site, oldest first."""
        with Journal(self.home.journal) as journal:
            return journal.audit(study)

    @compiling_ahead()
    def join(
        self,
        study: str,
        data: object,
        *,
        consent: bool | Callable[[str], bool],
        confirm: Callable[[str], bool] | None = None,
        progress: Progress | None = None,
        wait: float | None = None,
        accept_peer: Sequence[str] = (),
        **options: Any,
    ) -> Result:
        """Take part in a study, or go on with it, and return this site's result.

        Nothing is sent unless `consent` is true, or returns true when it is given the plan in
        plain words. No basis or masked number is sent unless `confirm`, if there is one, returns
        true for the study's fingerprint. `options` are those of `ReadOptions` and `SiteLimits`.

        After its first study, a site whose `consent` is simply true refuses a peer that it has not
        met, unless `accept_peer` names it. Where the deadline leaves only an estimate, the
        `StudyFailedError` holds that as its `result`.

        If the coordinator is down at the start, this tries for `wait` seconds: by default for
        ten, or until the deadline of a study that the site has begun. Later outages are always
        waited out until the deadline.
        """
        reading, limits = split_options(options, ReadOptions, SiteLimits)
        progress = progress or Progress()
        with self._only_joiner(study), Journal(self.home.journal) as journal:
            if wait is None:
                until = max(journal.deadline(study) or 0, time.time() + _FIRST_CONTACT_SECONDS)
            else:
                check_range("--wait", wait, 0, MAX_DEADLINE_DAYS * 86_400)
                until = time.time() + wait
            status = retry_until(lambda: self.status(study), until, progress)
            if status.failure:
                raise status.failure
            if status.plan.name != study or self.name not in status.plan.sites:
                raise ProtocolError("The coordinator sent the plan of another study.")
            progress.working("Reading the data")
            dataset = open_dataset(data, reading)
            plan: Plan | None = status.plan
            digest, agreed = Study[Any, Any](status.plan, dataset, limits).everyone.digest(), False
            replaced, restarts = None, 0
            if afresh := restart.successor(journal, status, digest, limits):
                plan, replaced = afresh, status.plan
            while plan:
                own = Study[Any, Any](plan, dataset, limits)
                own.ledger = journal.ledger(plan, replaced)
                try:
                    with Connection(self.credentials) as connection:
                        exchange = Exchange(
                            own, self.credentials, connection, journal, progress, confirm
                        )
                        exchange.accept_peer = listed(accept_peer)
                        exchange.replaces, exchange.agreed = replaced, agreed
                        result = Result(**vars(exchange.take_part(digest, consent)))
                    plan = None
                except StudyFailedError:
                    if not (plan := self._successor(own.plan, journal)):
                        raise
                    restarts += 1
                    agreed = restart.keeps_consent(journal, own, plan, restarts)
                    if not (agreed or callable(consent)):
                        raise restart.needs_consent(own.plan, plan) from None
                    if replaced:
                        journal.end(replaced)
                    replaced = None
                    progress.note(f"Another site has started the study {study} afresh.")
                except OSError as error:
                    raise InputError(
                        f"{error.filename or self.home.folder}: {error.strerror or error}.",
                        "Mend that, and join again. The study stays open, and nothing is lost.",
                    ) from error
        if result.facts.unfinished:
            late = DeadlineError(
                f"{result.facts.unfinished} The result is only the estimate so far.",
                "Going on without that site would show its part. Create the study again once it is "
                "back.",
            )
            late.result = result
            raise late
        return result

    def _successor(self, plan: Plan, journal: Journal) -> Plan | None:
        """The same study, started afresh by another site."""
        try:
            later = self.status(plan.name).plan
        except FedPCAError:
            return None
        if not succeeds(later, plan):
            return None
        journal.end(plan)
        return later

    def _only_joiner(self, study: str) -> AbstractContextManager[object]:
        lock = filelock.FileLock(self.home.lock(check_name(study, "study")), timeout=0, mode=0o600)
        try:
            return lock.acquire()
        except filelock.Timeout:
            raise RefusedError(
                f"Another `fedpca join` is already answering the study {study} for this site.",
                "Let it finish, or stop it first.",
            ) from None
