"""A site's home folder: its identity, its journal and its locks."""

from dataclasses import dataclass
from pathlib import Path

import platformdirs

from fedpca_common.errors import InputError
from fedpca_common.machine import lockless_option

DEFAULT_HOME = platformdirs.user_data_path("fedpca", appauthor=False) / "site"


@dataclass(frozen=True)
class Home:
    folder: Path

    def __post_init__(self) -> None:
        """Without locks, two machines could answer one round twice, or damage the journal."""
        if option := lockless_option(self.folder):
            raise InputError(
                f"The home {self.folder} is on a network disk that is mounted with {option}, so "
                "other machines would not see its locks.",
                "Move it to another disk and pass that as --home, or have the option removed.",
            )

    @property
    def identity(self) -> Path:
        """The coordinator's address, the site's certificate and its key."""
        return self.folder / "identity.json"

    @property
    def pending_key(self) -> Path:
        """The key while it is being enrolled, so that a lost reply does not spend the invite."""
        return self.folder / "pending-key.json"

    @property
    def journal(self) -> Path:
        return self.folder / "journal.db"

    def lock(self, study: str) -> Path:
        return self.folder / f"{study}.lock"
