"""A site's identity: made from an invite, and renewed before it expires."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from fedpca.site.connection import Connection
from fedpca.site.home import Home
from fedpca.site.journal import Journal
from fedpca_common.crypto import certificates
from fedpca_common.crypto.certificates import PrivateKey
from fedpca_common.crypto.credentials import Credentials
from fedpca_common.errors import InputError
from fedpca_common.limits import MAX_DEADLINE_DAYS
from fedpca_common.storage.files import read_document, write_document

# With more left than the longest study takes, no certificate expires during a join.
RENEW_BEFORE = timedelta(days=MAX_DEADLINE_DAYS + 35)

_PENDING = ("fedpca pending key", 1)


def enroll(home: Home, invite: Path, *, new_key: bool) -> None:
    """A site that enrolls again keeps its key, and so its peers' trust, unless `new_key`."""
    invited, kept = Credentials.load(invite, certificates.INVITE), None
    if home.identity.exists():
        known = Credentials.load(home.identity, certificates.SITE)
        if (known.holder.name, known.authority) != (invited.holder.name, invited.authority):
            raise InputError(
                f"Site {known.holder.name} is already enrolled in {home.folder}, and the invite "
                "is for another site or coordinator.",
                "Go on with it, or pass another --home.",
            )
        kept = None if new_key or home.pending_key.exists() else known.key
    home.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Made now, so that two joins never race to make it.
    with Journal(home.journal), Connection(invited) as connection:
        connection.enroll(kept or _pending_key(home)).save(home.identity)
    home.pending_key.unlink(missing_ok=True)


def _pending_key(home: Home) -> PrivateKey:
    if not home.pending_key.exists():
        content = {"key": certificates.key_to_pem(certificates.new_key())}
        write_document(home.pending_key, *_PENDING, content)
    with read_document(home.pending_key, *_PENDING) as content:
        return certificates.key_from_pem(content["key"])


def renew_if_due(home: Home, credentials: Credentials) -> Credentials:
    if credentials.holder.expires - datetime.now(UTC) > RENEW_BEFORE:
        return credentials
    with Connection(credentials) as connection:
        renewed = connection.renew()
    # On a full disk the command can still go on, and the next one tries again.
    with suppress(OSError):
        renewed.save(home.identity)
    return renewed
