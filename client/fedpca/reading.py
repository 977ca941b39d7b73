"""The reading options that every kind of data shares."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fedpca_common.errors import InputError
from fedpca_common.options import Help

_SIZE = re.compile(r"(\d+\.?\d*) *([KMGT])i?B?", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class SharedOptions:
    memory: Annotated[
        str | None,
        Help(
            "Stream data that is larger than this, such as 500M or 2G. Default: half the memory.",
            metavar="SIZE",
        ),
    ] = None
    exclude: Annotated[
        Sequence[str],
        Help("A table's column that is not a feature, or a file of variant IDs. Repeat for more."),
    ] = ()

    @property
    def memory_bytes(self) -> int:
        if self.memory is None:
            import psutil

            return int(psutil.virtual_memory().total) // 2
        match = _SIZE.fullmatch(self.memory.strip())
        if not match or not float(match[1]):
            raise InputError(f"--memory is {self.memory!r}.", "Give a size such as 500M or 2G.")
        return int(float(match[1]) * 1024 ** (1 + "KMGT".index(match[2].upper())))
