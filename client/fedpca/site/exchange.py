"""Takes a site through a study: consent, then ask, compute, record and send, through any fault."""

import json
from collections.abc import Callable, Container
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from typing import Any

from fedpca.model.result import SiteFit
from fedpca.site import restart
from fedpca.site.connection import Connection
from fedpca.site.journal import Journal, RepeatError, plan_changed
from fedpca.site.progress import Progress
from fedpca.site.retry import retry_until
from fedpca.steps import peers
from fedpca.steps.consent import Consent
from fedpca.steps.conversation import Conversation, Question, conclude
from fedpca.steps.findings.finding import FindingError
from fedpca.steps.guards.aside import recheck
from fedpca.steps.keyring import Keyring, new_secret
from fedpca.steps.products.watch import explanation
from fedpca.steps.size_limit import size_check
from fedpca.steps.study import Study
from fedpca_common.arrays import pack_json, unpack_json, unpack_names
from fedpca_common.crypto.credentials import Credentials
from fedpca_common.errors import FedPCAError, ProtocolError, RefusedError, some_of
from fedpca_common.protocol.plan import Plan
from fedpca_common.protocol.status import Status
from fedpca_common.protocol.summary import Upload
from fedpca_common.threads import one_blas_thread
from fedpca_common.transport.parcel import Parcel
from fedpca_proto.v1 import study_pb2 as pb


class UnconfirmedError(RefusedError):
    """The site may yet confirm the fingerprint, so the study stays open."""


@dataclass
class Exchange:
    """`confirm` is given the fingerprint before the first answer after the list of features.

    `turn` is held during heavy work, so that sites on one machine can share its cores.
    """

    study: Study[Any, Any]
    credentials: Credentials
    connection: Connection
    journal: Journal
    progress: Progress
    confirm: Callable[[str], bool] | None = None
    turn: AbstractContextManager[object] = field(default_factory=nullcontext)
    accept_peer: Container[str] = ()
    #: A simulation hides nothing from anyone, so it fixes the seed, and gives one result each time.
    seed: bytes | None = None
    #: The study that this one starts afresh, once the site has agreed with its new data.
    replaces: Plan | None = None
    #: Whether the site has agreed already, before another one started the study afresh.
    agreed: bool = False

    def __post_init__(self) -> None:
        self.site, self.plan = self.credentials.holder.name, self.study.plan
        self._stamps = self.study.dataset.stamps
        self.connection.link.progress = self.progress
        self._vet = size_check(self.plan, self.study.dataset)
        #: None where the site's part has ended, and it only fetches the result.
        self._conversation: Conversation | None = None

    @one_blas_thread
    def take_part(self, digest: bytes, agree: bool | Callable[[str], bool]) -> SiteFit:
        """Ask for consent, answer until the result comes, and score the rows."""
        self._begin(digest, agree)
        outcome = None
        while outcome is None:
            outcome = retry_until(self._next_round, self.plan.deadline, self.progress)
        self.journal.end(self.plan)
        self.progress.working("Computing the scores")
        with self.turn, self._stamps.unchanged():
            fit = conclude(self.study, outcome.arrays())
        sent = [
            Upload(entry.round, entry.kind, entry.masked, entry.bytes, entry.discloses)
            for entry in self.journal.sent(self.plan)
        ]
        agreed = self.study.memory.get("consent")
        lines = None if agreed is None else unpack_names(agreed)
        own = fit.facts.site and replace(fit.facts.site, name=self.site, consent=lines, sent=sent)
        received = (fit.facts.bytes_received or 0) + outcome.header.length
        total = sum(upload.bytes for upload in sent)
        facts = replace(fit.facts, site=own, bytes_sent=total, bytes_received=received)
        return replace(fit, facts=replace(facts, provenance=self._provenance(digest)))

    def _provenance(self, digest: bytes) -> dict[str, Any]:
        """A simulation has no digest, and its plan and keys are made afresh for each run."""
        plan, memory = self.plan, self.study.memory
        known = {"version": version("fedpca"), "plan": json.loads(plan.to_proto().options)}
        if digest:
            printed = memory.get("fingerprint")
            known |= {
                "uid": plan.uid,
                "fingerprint": None if printed is None else unpack_json(printed),
                "input_digest": digest.hex(),
            }
        return known

    def _begin(self, digest: bytes, agree: bool | Callable[[str], bool]) -> None:
        """A refusal here comes before anything is sent, and leaves the study open."""
        study, plan, journal = self.study, self.plan, self.journal
        begun = not self.replaces and journal.has_begun(plan, digest)
        secret = journal.secret(plan) if begun else new_secret()
        study.memory, study.scratch = journal.recall(plan)
        if secret is None:
            return
        study.limits.check_rows(plan, study.dataset.source, study.dataset.n_rows)
        consent = Consent.of(plan, study.everyone)
        keyring = Keyring(plan, self.credentials, secret, journal.peers())
        keyring.seed = self.seed or keyring.seed
        with self.turn, self._stamps.unchanged():
            self._conversation = Conversation(study, keyring, consent)
        if not begun:
            self._ask(consent, agree)
            self._stamps.check()
            if self.replaces:
                restart.announce(self.connection, journal, plan, self.replaces)
            study.memory |= restart.choices(study.limits)
            journal.begin(plan, digest, secret, study.memory, partial(recheck, study))
        for past in journal.history(plan):
            self._conversation.retrace(*past)
        self._show(keyring.fingerprint)

    def _ask(self, consent: Consent, agree: bool | Callable[[str], bool]) -> None:
        plan, known, ledger = self.plan, self.journal.peers(), self.study.ledger
        new = [name for name in plan.sites if plan.masked and name not in (*known, self.site)]
        notes = [*self.study.notes, *peers.resemblances(new, [*known, self.site] if known else ())]
        notes += peers.roster_changes(plan.sites, ledger.rosters() if ledger else ())
        text = consent.text(self.site, notes, new)
        self.study.memory["consent"] = pack_json(text.split("\n"))
        if self.agreed:
            return
        if not (agree(text) if callable(agree) else agree):
            raise RefusedError(
                "The plan was not accepted, so nothing was sent.",
                "To take part, join again and answer yes, or pass --yes.",
            )
        if not callable(agree):
            self.progress.agreed(text)
            if known and (strangers := [name for name in new if name not in self.accept_peer]):
                raise RefusedError(
                    f"This site has not met {some_of(strangers)}, and --yes alone accepts no new "
                    "peer. Nothing was sent.",
                    f"Join without --yes to be asked, or add --accept-peer {strangers[0]}.",
                )

    def _show(self, fingerprint: str | None) -> None:
        if fingerprint:
            self.progress.note(f"Study fingerprint, the same at every site: {fingerprint}")

    def _next_round(self) -> Parcel | None:
        try:
            step = self.connection.next_step(self.plan, self._hear_status, self._vet)
        except ProtocolError as error:
            # Only this site's own checks raise this kind. The coordinator's refusals do not.
            self._withdraw(error)
            raise
        if isinstance(step, Parcel):
            return step
        self.progress.answering(step.round, step.kind, step.residual)
        try:
            answer = self.journal.recorded_answer(self.plan, step) or self._answer(step)
        except ProtocolError as error:
            self._withdraw(error)
            raise
        except FedPCAError as error:
            # Whatever else goes wrong here is this site's to mend, and the others wait.
            self.progress.awaited()
            if isinstance(error, FindingError):
                restart.allow(self.journal, self.plan)
            raise
        self.connection.answer(self.plan, step.round, answer)
        return None

    def _answer(self, question: Question) -> Parcel:
        if self._conversation is None:
            raise ProtocolError(f"This site's part in the study {self.plan.name} has ended.")
        known = self._conversation.keyring.fingerprint
        with self.turn, self._stamps.unchanged():
            round_, answer = self._conversation.answer(question)
        fingerprint = self._conversation.keyring.fingerprint
        if not known:
            self._show(fingerprint)
        if question.round == 2 and fingerprint and self.confirm and not self.confirm(fingerprint):
            held = "masked number" if self.plan.masked else "basis"
            raise UnconfirmedError(
                f"The fingerprint was not confirmed, so no {held} was sent.",
                "If the sites see the same one, join again. If not, cancel the study.",
            )
        if question.round == 2:
            self.study.memory["fingerprint"] = pack_json(fingerprint)
            self.journal.pin(self._conversation.keyring.identities)
        self.journal.record(self.plan, question, answer, round_, self.study)
        return answer

    def _hear_status(self, status: Status) -> None:
        if status.plan != self.plan:
            raise plan_changed(self.plan.name)
        if status.failure:
            self.journal.end(self.plan)
            failure = status.failure
            cause = " ".join([failure.cause, *explanation(self.study)])
            raise type(failure)(cause, failure.next_step)
        self.progress.waiting(status)

    def _withdraw(self, error: ProtocolError) -> None:
        """Tell the others, so that they do not wait. The reason is a code, and holds no data.

        It is recorded first, so that the site's next command delivers it if this one cannot.
        """
        repeat = isinstance(error, RepeatError)
        reason = pb.CANCEL_REASON_REPEAT if repeat else pb.CANCEL_REASON_PROTOCOL
        self.journal.end(self.plan, withdrawal=reason)
        with suppress(FedPCAError):
            retry_until(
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
