"""The one error hierarchy. Each error has a cause, a next step and an exit status."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar


class FedPCAError(Exception):
    """An expected failure, shown to the user without a traceback."""

    status: ClassVar[int] = 4

    def __init__(self, cause: str, next_step: str = "") -> None:
        super().__init__(cause, next_step)
        self.cause = cause
        self.next_step = next_step

    def __str__(self) -> str:
        return f"{self.cause} {self.next_step}".strip()


class InputError(FedPCAError, ValueError):
    """Wrong usage, or data that cannot be used."""

    status = 2


class RefusedError(FedPCAError):
    """A policy says no: identity, consent or a privacy limit."""

    status = 3


class ProtocolError(RefusedError):
    """The other party asked for something that the plan or the protocol does not allow."""


class StudyFailedError(FedPCAError):
    """The study ended without a result."""

    status = 4


class DeadlineError(StudyFailedError):
    """A site did not answer in time. `result` is the estimate so far, where there is one."""

    result: Any = None


class UnreachableError(FedPCAError):
    """The coordinator cannot be reached, or cannot serve the call just now."""

    status = 5


class BrokenCallError(FedPCAError):
    """A call failed in a way that fedpca does not define. It may pass, but is no outage."""


def error_for(status: int, cause: str, next_step: str) -> FedPCAError:
    """Rebuild an error from the three parts in which it is stored and sent."""
    kinds = {kind.status: kind for kind in (InputError, RefusedError, UnreachableError)}
    return kinds.get(status, StudyFailedError)(cause, next_step)


def some_of(names: list[str], most: int = 5) -> str:
    """Quote the first few names for a message, and count the rest."""
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


@contextmanager
def needs_extra(extra: str, what: str) -> Iterator[None]:
    """Around the import of an optional library."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{what} needs the library {error.name}, which is not installed.",
            f'Run `pip install ".[{extra}]"` in the folder of fedpca.',
        ) from error
