"""Outlasts an outage, with growing pauses."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from fedpca.site.progress import Progress
from fedpca_common.errors import BrokenCallError, UnreachableError

_T = TypeVar("_T")

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 1.5
_NEW_OUTAGE_SECONDS = 60.0

# A dropped connection can look like a broken call, but not this often in a row.
_MOST_BROKEN_CALLS = 5


def retry_until(attempt: Callable[[], _T], until: float, progress: Progress) -> _T:
    """Call `attempt` again while the coordinator is unreachable, up to the Unix time `until`."""
    pause, broken, told = _FIRST_PAUSE_SECONDS, 0, False
    while True:
        started = time.monotonic()
        try:
            return attempt()
        except (UnreachableError, BrokenCallError) as error:
            if time.monotonic() - started > _NEW_OUTAGE_SECONDS:
                # The connection held for a while, so this is another outage.
                pause, broken, told = _FIRST_PAUSE_SECONDS, 0, False
            broken = broken + 1 if isinstance(error, BrokenCallError) else 0
            left = until - time.time()
            if left <= 0 or broken >= _MOST_BROKEN_CALLS:
                raise
            if not told:
                limit = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(until))
                progress.note(f"{error.cause} Trying again until {limit} UTC.")
            progress.working("Reconnecting")
        time.sleep(min(left, pause * random.uniform(0.5, 1)))
        pause, told = min(2 * pause, _LONGEST_PAUSE_SECONDS), True
