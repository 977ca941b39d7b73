"""Enters a graph that is sent to the coordinator in the site's audit log."""

import secrets
import time

from fedpca.site.journal import Journal
from fedpca_common.parcel import Header, describe

#: What `fedpca audit` shows in place of a study's name. No study can have it.
NAME = "(communities)"


class GraphJournal(Journal):
    def record_graph(self, header: Header) -> None:
        """Call this before sending. The entry is a finished study with one readable answer."""
        owner, now = secrets.token_hex(32), time.time()
        with self._database.transaction():
            self._database.query(
                "INSERT INTO studies (plan, name, uid, deadline, data) VALUES (?, ?, '', ?, ?)",
                *(owner, NAME, int(now), header.digest),
            )
            self._database.query(
                "INSERT INTO answers VALUES (?, 1, 'graph', x'', 0, ?, ?, ?, ?)",
                *(owner, describe(header.layout), header.length, header.digest, now),
            )
