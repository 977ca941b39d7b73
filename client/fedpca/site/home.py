"""A site's home folder: its identity, its journal and its locks."""

from dataclasses import dataclass
from pathlib import Path

import platformdirs

DEFAULT_HOME = platformdirs.user_data_path("fedpca", appauthor=False) / "site"


@dataclass(frozen=True)
class Home:
    folder: Path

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
