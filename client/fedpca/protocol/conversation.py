"""One site's side of one study: questions in, masked answers out, and nothing off the plan."""

import hashlib
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from fedpca.dataset import Dataset
from fedpca.protocol.keyring import Keyring, show_fingerprint
from fedpca.protocol.limits import SiteLimits
from fedpca.protocol.methods import Methods
from fedpca.protocol.script import Compute, Heard, Offer, Script, answer, receive
from fedpca_common import rounds
from fedpca_common.arrays import Arrays, pack_json
from fedpca_common.errors import ProtocolError
from fedpca_common.masking import Masker
from fedpca_common.parcel import Parcel, describe
from fedpca_common.plan import Plan
from fedpca_common.wire import printable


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


class Conversation:
    """`turn` is held while an answer is computed, so that sites can share a machine's cores."""

    def __init__(
        self,
        plan: Plan,
        dataset: Dataset,
        limits: SiteLimits,
        keyring: Keyring,
        turn: AbstractContextManager[object] | None = None,
    ) -> None:
        self.plan = plan
        self.answered = 0
        #: The same at every site if all have the same plan and keys. None until the keys come.
        self.fingerprint = None if plan.masked else show_fingerprint(plan.digest)
        self._masker: Masker | None = None
        self._transcript = b""
        self._turn = turn or nullcontext()
        self._script = self._follow_plan(dataset, limits, keyring)
        self._offer: Offer = next(self._script)

    def _follow_plan(self, dataset: Dataset, limits: SiteLimits, keyring: Keyring) -> Script[None]:
        plan = self.plan
        hello = {"kind": pack_json(dataset.kind), **dataset.introduce(plan, limits)}
        if plan.masked:
            hello["key"] = keyring.announcement()
        yield from answer(rounds.FEATURES, lambda _: hello)
        if plan.masked:
            self._masker, self.fingerprint = keyring.admit((yield from receive(rounds.KEYS)))
        rows = yield from dataset.prepare(plan, limits)
        yield from Methods(plan, rows, limits, dataset.source).script()

    @property
    def masking(self) -> bool:
        """Whether answers are masked. In a masked study, all but the first are."""
        return self._masker is not None

    def answer(self, question: Question) -> Parcel:
        """The answer as it goes on the wire. The caller records it before sending it."""
        if question.round != self.answered + 1:
            raise _off_plan(f"round {question.round} after round {self.answered}")
        notices, asked = rounds.split_notices(question.parcel.arrays())
        compute = self._hear(question.kind, question.digest, notices)
        with self._turn:
            arrays = compute(asked)
        if self._masker:
            self._masker.mask(arrays, question.round, self._transcript)
        self._move_on(Heard(question.kind, {}))
        return Parcel.pack(arrays)

    def retrace(self, kind: str, digest: bytes, notices: Arrays) -> None:
        """Pass over a round that was answered before a restart."""
        self._hear(kind, digest, rounds.split_notices(notices)[0])
        self._move_on(Heard(kind, {}))

    def _hear(self, kind: str, digest: bytes, notices: Mapping[str, Arrays]) -> Compute:
        for notice, arrays in notices.items():
            if notice not in self._offer or self._offer[notice] is not None:
                raise _off_plan(f"the notice {printable(notice)!r}")
            self._move_on(Heard(notice, arrays))
        compute = self._offer.get(kind)
        if compute is None:
            raise _off_plan(f"a question of kind {printable(kind)!r} in round {self.answered + 1}")
        self.answered += 1
        self._transcript = hashlib.sha256(self._transcript + digest).digest()
        return compute

    def _move_on(self, heard: Heard) -> None:
        try:
            self._offer = self._script.send(heard)
        except StopIteration:
            self._offer = {}


def _off_plan(what: str) -> ProtocolError:
    return ProtocolError(
        f"The coordinator sent {what}, which the plan does not allow. Nothing was sent in reply.",
        "Tell the other sites and the operator. `fedpca audit` lists what has left this site.",
    )
