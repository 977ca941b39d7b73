"""An institution's handle on its coordinator: enroll once, then create and join studies."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import filelock

from fedpca.progress import Progress
from fedpca.protocol.limits import SiteLimits
from fedpca.results.result import Result
from fedpca.site.connection import Connection
from fedpca.site.home import DEFAULT_HOME, Home
from fedpca.site.journal import AuditEntry, Journal
from fedpca.site.participant import Participant
from fedpca.sources import ReadOptions, open_dataset
from fedpca_common import certificates
from fedpca_common.credentials import Credentials
from fedpca_common.errors import InputError, ProtocolError, RefusedError
from fedpca_common.files import atomic_file
from fedpca_common.options import split_options
from fedpca_common.plan import DEFAULT_DEADLINE_DAYS, Plan, StudyOptions, check_name
from fedpca_common.status import Status
from fedpca_proto.v1.study_pb2 import CANCEL_REASON_UNSPECIFIED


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
        cls, invite: str | os.PathLike[str], home: str | os.PathLike[str] | None = None
    ) -> Self:
        """Make the site's key, which never leaves `home`, and spend the invite on it."""
        place = _home(home)
        invited = Credentials.load(Path(invite), certificates.INVITE)
        if place.identity.exists():
            raise InputError(
                f"Site {cls(place.folder).name} is already enrolled in {place.folder}.",
                "Go on with it, or pass another --home.",
            )
        place.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not place.pending_key.exists():
            with atomic_file(place.pending_key, private=True) as file:
                file.write(certificates.key_to_pem(certificates.new_key()).encode())
        key = certificates.key_from_pem(place.pending_key.read_text())
        with Connection(invited) as connection:
            connection.enroll(key).save(place.identity)
        place.pending_key.unlink()
        return cls(place.folder)

    def create(
        self,
        study: str,
        sites: Iterable[str],
        *,
        deadline: float = DEFAULT_DEADLINE_DAYS,
        **options: Any,
    ) -> Status:
        """Open a study. `deadline` is in days, and `options` are those of `StudyOptions`."""
        (chosen,) = split_options(options, StudyOptions)
        plan = Plan.draft(study, sites, chosen, deadline)
        with Connection(self.credentials) as connection:
            return connection.create(plan)

    def status(self, study: str) -> Status:
        with Connection(self.credentials) as connection:
            return connection.status(study)

    def studies(self) -> list[Status]:
        with Connection(self.credentials) as connection:
            return connection.studies()

    def cancel(self, study: str) -> Status:
        """End an open study for all its sites."""
        with Connection(self.credentials) as connection:
            return connection.cancel(study, CANCEL_REASON_UNSPECIFIED)

    def audit(self, study: str | None = None) -> list[AuditEntry]:
        """All that has left this site, oldest first."""
        with Journal(self.home.journal) as journal:
            return journal.audit(study)

    def join(
        self,
        study: str,
        data: object,
        *,
        consent: bool | Callable[[str], bool],
        progress: Progress | None = None,
        **options: Any,
    ) -> Result:
        """Take part in a study, or go on with it, and return this site's result.

        Nothing is sent unless `consent` is true, or returns true when it is given the plan in
        plain words. `options` are those of `ReadOptions` and `SiteLimits`.
        """
        reading, limits = split_options(options, ReadOptions, SiteLimits)
        progress = progress or Progress()
        with self._only_joiner(study), Connection(self.credentials) as connection:
            status = connection.status(study)
            if status.failure:
                raise status.failure
            if status.plan.name != study or self.name not in status.plan.sites:
                raise ProtocolError("The coordinator sent the plan of another study.")
            progress.working("Reading the data")
            dataset = open_dataset(data, reading)
            with Journal(self.home.journal) as journal:
                participant = Participant(self.credentials, connection, journal, limits, progress)
                return participant.take_part(status.plan, dataset, dataset.digest(), consent)

    @contextmanager
    def _only_joiner(self, study: str) -> Iterator[None]:
        lock = filelock.FileLock(self.home.lock(check_name(study, "study")), timeout=0, mode=0o600)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise RefusedError(
                f"Another `fedpca join` is already answering the study {study} for this site.",
                "Let it finish, or stop it first.",
            ) from None
        try:
            yield
        finally:
            lock.release()
