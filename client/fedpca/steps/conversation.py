"""Runs a plan's steps at one site: questions in, masked answers out, and nothing off the plan."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from fedpca.model.result import SiteFit
from fedpca.steps import mending
from fedpca.steps.consent import Consent
from fedpca.steps.keyring import Keyring
from fedpca.steps.study import Compute, Expected, Study, Turns
from fedpca_common.arrays import Arrays
from fedpca_common.errors import ProtocolError
from fedpca_common.protocol.rounds import Notice, Round, split_notices
from fedpca_common.steps.mending import MEND
from fedpca_common.steps.order import steps_of
from fedpca_common.transport.parcel import Parcel, describe
from fedpca_common.transport.wire import printable


@dataclass(frozen=True)
class Question:
    round: int
    kind: str
    parcel: Parcel
    residual: float = 0.0

    @property
    def digest(self) -> bytes:
        header = self.parcel.header
        label = f"{self.round} {self.kind!r} {describe(header.layout)}"
        return hashlib.sha256(header.digest + label.encode()).digest()

    @property
    def notices(self) -> Arrays:
        return {name: array for name, array in self.parcel.arrays().items() if "/" in name}


def _parts(study: Study[Any, Any], name: str) -> Iterator[Any]:
    """The function of this name in each step that has one."""
    for step in steps_of(study.plan, study.dataset.kind):
        if part := getattr(import_module(f"fedpca.steps.{step.module}"), name, None):
            yield part


def conclude(study: Study[Any, Any], outcome: Arrays) -> SiteFit:
    """Turn the coordinator's result into this site's model and scores."""
    for part in _parts(study, "conclude"):
        part(study, outcome)
    return study.fit


class Conversation:
    """Data that does not fit the plan raises at once, before anything is sent."""

    def __init__(self, study: Study[Any, Any], keyring: Keyring, consent: Consent) -> None:
        study.keyring = self.keyring = keyring
        self.answered = 0
        self._study, self._plan, self._consent = study, study.plan, consent
        self._asked = Counter[Round]()
        self._transcript = b""
        self._turns = self._run(study)
        self._expected: Expected | None = next(self._turns)

    @staticmethod
    def _run(study: Study[Any, Any]) -> Turns[None]:
        for run in _parts(study, "run"):
            yield from run(study) or ()

    def answer(self, question: Question) -> tuple[Round, Parcel]:
        """The answer as it goes on the wire. The caller records it before sending it."""
        if question.round != self.answered + 1:
            raise _off_plan(f"round {question.round} after round {self.answered}")
        notices, asked = split_notices(question.parcel.arrays())
        round_, compute = self._hear(question.kind, question.digest, notices)
        round_.check(asked, answered=False)
        arrays = compute(asked)
        round_.check(arrays, answered=True)
        if round_.describes_rows:
            self._study.memory.setdefault("disclosed", np.ones((), np.uint8))
        if round_.masked:
            self.keyring.masker.mask(arrays, question.round, self._transcript)
        self._move_on({})
        return round_, Parcel.pack(arrays)

    def retrace(self, kind: str, digest: bytes, notices: Arrays) -> None:
        """Pass over a round that was answered before a restart."""
        self._hear(kind, digest, split_notices(notices)[0])
        self._move_on({})

    def _hear(
        self, kind: str, digest: bytes, notices: Mapping[str, Arrays]
    ) -> tuple[Round, Compute]:
        if kind == MEND.name:
            self._turns = mending.run(self._study)
            self._expected = next(self._turns)
        for name, arrays in notices.items():
            if not self._reach(Notice, name):
                raise _off_plan(f"the notice {printable(name)!r}")
            self._move_on(arrays)
        round_, compute, _ = self._reach(Round, kind) or (None, None, None)
        if not (
            isinstance(round_, Round)
            and compute
            and round_ in self._consent.rounds
            and self._asked[round_] < round_.most(self._plan)
        ):
            raise _off_plan(f"a question of kind {printable(kind)!r} in round {self.answered + 1}")
        self._asked[round_] += 1
        self.answered += 1
        self._transcript = hashlib.sha256(self._transcript + digest).digest()
        return round_, compute

    def _reach(self, kind: type, name: str) -> Expected | None:
        """Pass over optional rounds until this one is expected."""
        while expected := self._expected:
            if isinstance(expected.what, kind) and expected.what.name == name:
                return expected
            if not expected.optional:
                break
            self._move_on(None)
        return None

    def _move_on(self, heard: Arrays | None) -> None:
        try:
            self._expected = self._turns.send(heard)
        except StopIteration:
            self._expected = None


def _off_plan(what: str) -> ProtocolError:
    return ProtocolError(
        f"The coordinator sent {what}, which the plan does not allow. Nothing was sent in reply.",
        "Tell the other sites and the operator. `fedpca audit` lists what has left this site.",
    )
