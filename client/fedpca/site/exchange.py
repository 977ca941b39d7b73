"""Takes a site through a study's rounds: ask, compute, record, send, and again after any fault."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from fedpca.progress import Progress
from fedpca.protocol.conversation import Conversation, Question
from fedpca.site.connection import Connection
from fedpca.site.journal import Journal, plan_changed
from fedpca_common.errors import (
    FedPCAError,
    InputError,
    ProtocolError,
    RefusedError,
    UnreachableError,
)
from fedpca_common.parcel import Parcel
from fedpca_common.plan import Plan
from fedpca_common.status import Status
from fedpca_proto.v1 import study_pb2 as pb

_T = TypeVar("_T")

_LONGEST_PAUSE_SECONDS = 30.0

_REASONS = (
    (ProtocolError, pb.CANCEL_REASON_PROTOCOL),
    (RefusedError, pb.CANCEL_REASON_LIMITS),
    (InputError, pb.CANCEL_REASON_DATA),
    (FedPCAError, pb.CANCEL_REASON_COMPUTATION),
)


@dataclass
class Exchange:
    """`conversation` is None where the site's part has ended, and it only fetches the result."""

    plan: Plan
    connection: Connection
    journal: Journal
    conversation: Conversation | None
    progress: Progress

    def run(self) -> Parcel:
        """Answer until the result comes."""
        if self.conversation:
            for past in self.journal.history(self.plan):
                self.conversation.retrace(*past)
        shown = None
        while True:
            step = self._patiently(self._next_round)
            if self.conversation and self.conversation.fingerprint != shown:
                shown = self.conversation.fingerprint
                self.progress.note(f"Study fingerprint, the same at every site: {shown}")
            if step is not None:
                self.journal.end(self.plan)
                return step

    def _next_round(self) -> Parcel | None:
        step = self.connection.next_step(self.plan.name, self._hear_status)
        if isinstance(step, Parcel):
            return step
        self.progress.answering(step.round, step.kind, step.residual)
        try:
            answer = self.journal.recorded_answer(self.plan, step) or self._answer(step)
        except FedPCAError as error:
            self._withdraw(error)
            raise
        self.connection.answer(self.plan.name, step.round, answer)
        return None

    def _answer(self, question: Question) -> Parcel:
        if self.conversation is None:
            raise ProtocolError(f"This site's part in the study {self.plan.name} has ended.")
        answer = self.conversation.answer(question)
        self.journal.record(self.plan, question, answer, self.conversation.masking)
        return answer

    def _hear_status(self, status: Status) -> None:
        if status.plan != self.plan:
            error = plan_changed(self.plan.name)
            self._withdraw(error)
            raise error
        if status.failure:
            self.journal.end(self.plan)
            raise status.failure
        self.progress.waiting(status)

    def _withdraw(self, error: FedPCAError) -> None:
        """Tell the others, so that they do not wait. The reason is a code, and holds no data."""
        self.journal.end(self.plan)
        reason = next(code for kind, code in _REASONS if isinstance(error, kind))
        with suppress(FedPCAError):
            self.connection.cancel(self.plan.name, reason)

    def _patiently(self, attempt: Callable[[], _T]) -> _T:
        """Outlast an outage, with growing pauses, until the study's deadline."""
        pause, told = 0.1, False
        while True:
            try:
                return attempt()
            except UnreachableError as error:
                if time.time() > self.plan.deadline:
                    raise
                if not told:
                    self.progress.note(f"{error.cause} Trying again until the deadline.")
                time.sleep(pause * random.uniform(0.5, 1))
                pause, told = min(2 * pause, _LONGEST_PAUSE_SECONDS), True
