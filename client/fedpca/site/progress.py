"""What a long job tells whoever watches it. This base class tells nobody."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fedpca_common.protocol.status import Status


class Progress:
    def working(self, activity: str) -> None:
        """Local work has begun, such as reading a file."""

    def waiting(self, status: "Status") -> None:
        """The study waits for other sites, or for the coordinator."""

    def answering(self, round_number: int, kind: str, residual: float) -> None:
        """A question has come. `residual` is the solver's so far, or 0."""

    def awaited(self) -> None:
        """This site stops with an error, and the study waits until it joins again."""

    def moving(self, verb: str, done: int, total: int) -> None:
        """So many bytes of a message are through. `verb` is "sending" or "receiving"."""

    def note(self, text: str) -> None:
        """Something that should stay on the screen."""

    def agreed(self, plan: str) -> None:
        """The plan in plain words, where the site agreed beforehand and is not asked."""
