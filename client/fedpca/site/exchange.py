"""Takes a site through a study's rounds: ask, compute, record, send, and again after any fault."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from fedpca.progress import Progress
from fedpca.protocol.conversation import Conversation, Question
from fedpca.site.connection import Connection
from fedpca.site.journal import Journal, RepeatError, plan_changed
from fedpca.site.patience import patiently
from fedpca_common.errors import FedPCAError, InputError, ProtocolError, RefusedError
from fedpca_common.parcel import Header, Parcel
from fedpca_common.plan import Plan
from fedpca_common.status import Status
from fedpca_proto.v1 import study_pb2 as pb

_REASONS = (
    (RepeatError, pb.CANCEL_REASON_REPEAT),
    (ProtocolError, pb.CANCEL_REASON_PROTOCOL),
    (RefusedError, pb.CANCEL_REASON_LIMITS),
    (InputError, pb.CANCEL_REASON_DATA),
    (FedPCAError, pb.CANCEL_REASON_COMPUTATION),
)


class UnconfirmedError(RefusedError):
    """The site may yet confirm the fingerprint, so the study stays open."""


@dataclass
class Exchange:
    """`conversation` is None where the site's part has ended, and it only fetches the result.

    `vet` raises if a question or result is too large to be taken in. `confirm` is given the
    fingerprint before the first answer after the list of features leaves, masked or not.
    """

    site: str
    plan: Plan
    connection: Connection
    journal: Journal
    conversation: Conversation | None
    vet: Callable[[Header], None]
    progress: Progress
    confirm: Callable[[str], bool] | None = None

    def run(self) -> Parcel:
        """Answer until the result comes."""
        if self.conversation:
            for past in self.journal.history(self.plan):
                self.conversation.retrace(*past)
            self._show(self.conversation.fingerprint)
        while True:
            step = patiently(self._next_round, self.plan.deadline, self.progress)
            if step is not None:
                self.journal.end(self.plan)
                return step

    def _show(self, fingerprint: str | None) -> None:
        if fingerprint:
            self.progress.note(f"Study fingerprint, the same at every site: {fingerprint}")

    def _next_round(self) -> Parcel | None:
        try:
            step = self.connection.next_step(self.plan, self._hear_status, self.vet)
        except ProtocolError as error:
            # Only this site's own checks raise this kind. The coordinator's refusals do not.
            self._withdraw(error)
            raise
        if isinstance(step, Parcel):
            return step
        self.progress.answering(step.round, step.kind, step.residual)
        try:
            answer = self.journal.recorded_answer(self.plan, step) or self._answer(step)
        except UnconfirmedError:
            raise
        except FedPCAError as error:
            self._withdraw(error)
            raise
        self._send(step.round, answer)
        return None

    def _answer(self, question: Question) -> Parcel:
        if self.conversation is None:
            raise ProtocolError(f"This site's part in the study {self.plan.name} has ended.")
        known = self.conversation.fingerprint
        answer = self.conversation.answer(question)
        fingerprint = self.conversation.fingerprint
        if not known:
            self._show(fingerprint)
        if question.round == 2 and fingerprint and self.confirm and not self.confirm(fingerprint):
            held = "masked number" if self.plan.masked else "basis"
            raise UnconfirmedError(
                f"The fingerprint was not confirmed, so no {held} was sent.",
                "If the sites see the same one, join again. If not, cancel the study.",
            )
        self.journal.record(self.plan, question, answer, self.conversation.masking)
        return answer

    def _send(self, number: int, answer: Parcel) -> None:
        try:
            self.connection.answer(self.plan, number, answer)
        except (InputError, RefusedError) as refusal:
            # The site has no other answer to give. But if it is the site that is refused, or the
            # round has its answer already, the study is not this site's to end.
            status = self.connection.status(self.plan.name)
            if (status.plan, status.round) == (self.plan, number) and self.site in status.awaited:
                self._withdraw(InputError(refusal.cause))
            raise

    def _hear_status(self, status: Status) -> None:
        if status.plan != self.plan:
            raise plan_changed(self.plan.name)
        if status.failure:
            self.journal.end(self.plan)
            raise status.failure
        self.progress.waiting(status)

    def _withdraw(self, error: FedPCAError) -> None:
        """Tell the others, so that they do not wait. The reason is a code, and holds no data.

        It is recorded first, so that the site's next command delivers it if this one cannot.
        """
        reason = next(code for kind, code in _REASONS if isinstance(error, kind))
        self.journal.end(self.plan, withdrawal=reason)
        with suppress(FedPCAError):
            patiently(
                lambda: self.connection.cancel(self.plan, reason),
                self.plan.deadline,
                _Prefixed(self.progress, f"This site must withdraw. {error.cause}"),
            )
            self.journal.end(self.plan)


@dataclass
class _Prefixed(Progress):
    progress: Progress
    prefix: str

    def note(self, text: str) -> None:
        self.progress.note(f"{self.prefix} {text}")
