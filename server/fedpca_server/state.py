"""The coordinator's state folder: its settings and keys, and its database."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Self

from cryptography import x509

from fedpca_common.crypto import certificates
from fedpca_common.crypto.certificates import PrivateKey
from fedpca_common.crypto.credentials import Credentials
from fedpca_common.errors import InputError, StudyFailedError
from fedpca_common.options import check_range
from fedpca_common.protocol.plan import check_name
from fedpca_common.storage.database import Database
from fedpca_common.storage.files import read_document, write_document
from fedpca_common.transport.wire import join_address
from fedpca_server.engine import store
from fedpca_server.engine.migrations import MIGRATIONS
from fedpca_server.identity import registry
from fedpca_server.identity.authority import Authority

#: That of the settings. The database has a format of its own.
FORMAT = 1

SETTINGS_FILE = "coordinator.json"
_KIND = "fedpca coordinator file"


@dataclass(frozen=True)
class Settings:
    """The names that sites dial, the authority, and the key that the server proves itself with."""

    hosts: tuple[str, ...]
    port: int
    authority: Authority
    server_key: PrivateKey

    @property
    def address(self) -> str:
        return join_address(self.hosts[0], self.port)

    def server_certificate(self) -> x509.Certificate:
        """Issued afresh from the stored key, so that it always fits the current names."""
        role = certificates.COORDINATOR
        return self.authority.issue(role, role, self.server_key.public_key(), hosts=self.hosts)

    def save(self, folder: Path) -> None:
        content = {
            "hosts": self.hosts,
            "port": self.port,
            "authority": certificates.to_pem(self.authority.certificate),
            "authority_key": certificates.key_to_pem(self.authority.key),
            "server_key": certificates.key_to_pem(self.server_key),
        }
        write_document(folder / SETTINGS_FILE, _KIND, FORMAT, content)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / SETTINGS_FILE).exists():
            raise InputError(
                f"{folder} holds no coordinator.",
                "Run `fedpca-coordinator init --host NAME`, or pass the right --state.",
            )
        with read_document(folder / SETTINGS_FILE, _KIND, FORMAT) as content:
            authority = Authority(
                certificates.key_from_pem(content["authority_key"]),
                certificates.from_pem(content["authority"]),
            )
            key = certificates.key_from_pem(content["server_key"])
            return cls(tuple(content["hosts"]), int(content["port"]), authority, key)


def initialize(folder: Path, hosts: Sequence[str], port: int) -> Settings:
    """Make the authority and the server's key in a folder that has none."""
    check_range("--port", port, 1, 65_535)
    if (folder / SETTINGS_FILE).exists():
        raise InputError(
            f"{folder} already holds a coordinator. A new one would lock its sites out.",
            "Run `fedpca-coordinator serve`, or pass another --state.",
        )
    settings = Settings(tuple(hosts), port, Authority.create(), certificates.new_key())
    settings.server_certificate()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    settings.save(folder)
    return settings


class State:
    """An open state folder. The daemon and the admin commands may hold one at the same time."""

    def __init__(self, folder: Path, *, durable: bool = True) -> None:
        self.folder = folder
        self.settings = Settings.load(folder)
        schema = registry.SCHEMA + store.SCHEMA
        self.database = Database(folder / "coordinator.db", schema, MIGRATIONS, durable=durable)
        self.registry = registry.Registry(self.database)
        self.store = store.StudyStore(self.database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def add_host(self, host: str) -> None:
        """A running daemon has the name in its certificate from the next handshake on."""
        settings = replace(self.settings, hosts=tuple(dict.fromkeys((*self.settings.hosts, host))))
        settings.server_certificate()
        settings.save(self.folder)
        self.settings = settings

    def revoke(self, site: str) -> list[str]:
        """Shut a site out. Its open studies cannot finish without it: they end, and are named."""
        error = StudyFailedError(
            f"The operator has revoked site {site}.",
            "Create the study again without that site, or once it has enrolled again.",
        )
        with self.database.transaction():
            self.registry.revoke(site)
            plans = [item.plan for item in self.store.open_studies() if site in item.plan.sites]
            for plan in plans:
                self.store.fail(plan.uid, error)
        return [plan.name for plan in plans]

    def invite(self, site: str, lifetime: timedelta, host: str | None = None) -> Credentials:
        """A single-use certificate that can only enroll. It voids the site's earlier invites."""
        host = host or self.settings.hosts[0]
        if host not in self.settings.hosts:
            raise InputError(
                f"{host!r} is not among the coordinator's names: {', '.join(self.settings.hosts)}.",
                "Add it with `fedpca-coordinator add-host`.",
            )
        key, authority = certificates.new_key(), self.settings.authority
        certificate = authority.issue(
            check_name(site, "site"), certificates.INVITE, key.public_key(), lifetime
        )
        address = join_address(host, self.settings.port)
        invite = Credentials(address, authority.certificate, certificate, key)
        self.registry.invite(invite.holder)
        return invite
