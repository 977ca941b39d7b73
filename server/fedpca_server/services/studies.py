"""The study service: creating, watching and answering studies."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from fedpca_common.errors import InputError, ProtocolError, StudyFailedError, some_of
from fedpca_common.limits import MAX_DEADLINE_DAYS, MAX_LISTED_STUDIES
from fedpca_common.protocol.plan import Plan
from fedpca_common.transport.parcel import Parcel, ParcelHeader, inflate
from fedpca_common.transport.wire import HEARTBEAT_SECONDS, SMALL_PARCEL_BYTES
from fedpca_proto.v1 import study_pb2 as pb
from fedpca_proto.v1 import study_pb2_grpc
from fedpca_server.engine.engine import Engine, OpenRound, Run
from fedpca_server.identity.registry import Registry
from fedpca_server.services.gate import Context, Gate
from fedpca_server.services.transfers import Heartbeat
from fedpca_server.services.uploads import Arrivals, Upload

_log = logging.getLogger(__name__)

# Seconds between the messages of one wait. They are for display and to show that the link lives: a
# new question wakes a site at once. After the last one the site calls again.
_REPORT_INTERVALS = (0.3, 1, *[HEARTBEAT_SECONDS] * 20)
_FEW_SITES = 20

_PROGRESS_SECONDS = 0.1

_REASONS = {
    pb.CANCEL_REASON_DATA: "withdrew: its data does not fit the study",
    pb.CANCEL_REASON_LIMITS: "withdrew: its privacy limits forbid an answer",
    pb.CANCEL_REASON_PROTOCOL: (
        "withdrew: it was asked something outside the plan, or does not trust another site's key"
    ),
    pb.CANCEL_REASON_COMPUTATION: "withdrew: it could not compute its answer",
    pb.CANCEL_REASON_REPEAT: (
        "withdrew: it was asked a round again, as after a restore, and cannot safely answer twice"
    ),
}


class StudyService(study_pb2_grpc.StudyServiceServicer):
    def __init__(self, engine: Engine, registry: Registry, gate: Gate) -> None:
        self._engine = engine
        self._registry = registry
        self._gate = gate
        self._store = engine.store
        self._arrivals: Arrivals = {}

    async def CreateStudy(
        self, request: pb.CreateStudyRequest, context: Context
    ) -> pb.CreateStudyResponse:
        async with self._gate.site(context) as site:
            plan = Plan.from_proto(request.plan)
            await asyncio.to_thread(self._check_plan, plan, site)
            await self._gate.to_the_end(self._engine.create(plan, site, request.replaces))
            return pb.CreateStudyResponse(status=self._store.status(plan.uid).to_proto())

    def _check_plan(self, plan: Plan, creator: str) -> None:
        if creator not in plan.sites:
            raise InputError(f"The roster lacks this site, {creator}.", "Add it to --sites.")
        known = {site.name for site in self._registry.sites() if site.state != "revoked"}
        if unknown := [site for site in plan.sites if site not in known]:
            raise InputError(
                f"The roster names sites that are unknown or revoked: {some_of(unknown)}.",
                "Check the spelling, or ask the operator to invite them.",
            )
        if not 0 < plan.deadline - time.time() < (MAX_DEADLINE_DAYS + 1) * 86_400:
            raise InputError(
                f"The deadline is past, or more than {MAX_DEADLINE_DAYS} days away.",
                "Check --deadline and this machine's clock.",
            )

    async def GetStudy(self, request: pb.GetStudyRequest, context: Context) -> pb.GetStudyResponse:
        async with self._gate.site(context) as site:
            status = self._store.status(self._store.find(request.study, site))
            return pb.GetStudyResponse(status=status.to_proto())

    async def ListStudies(
        self, request: pb.ListStudiesRequest, context: Context
    ) -> pb.ListStudiesResponse:
        async with self._gate.site(context) as site:
            limit = min(request.limit or MAX_LISTED_STUDIES, MAX_LISTED_STUDIES)
            studies = await asyncio.to_thread(
                lambda: [status.to_proto() for status in self._store.studies_of(site, limit)]
            )
            return pb.ListStudiesResponse(studies=studies)

    async def CancelStudy(
        self, request: pb.CancelStudyRequest, context: Context
    ) -> pb.CancelStudyResponse:
        async with self._gate.site(context) as site:
            study = self._store.find(request.study, site, request.uid)
            error = StudyFailedError(
                f"Site {site} {_REASONS.get(request.reason, 'cancelled the study')}.",
                "Ask that site why, then create the study again.",
            )
            if self._store.is_open(study):
                await self._gate.to_the_end(self._engine.fail(study, error))
                _log.info("study cancelled", extra={"study": request.study, "site": site})
            return pb.CancelStudyResponse(status=self._store.status(study).to_proto())

    # It writes to the context instead of yielding, so that a stalled reader can be timed out.
    async def NextStep(  # type: ignore[override]
        self, request: pb.NextStepRequest, context: Context
    ) -> None:
        async with self._gate.caller(context) as holder:
            site = self._gate.admit(holder)
            study = self._store.find(request.study, site, request.uid)

            async def send(first: pb.NextStepResponse, parcel: Parcel) -> None:
                have = request.have if request.digest == parcel.header.digest else 0
                await self._gate.send(context, holder, first, parcel, have)

            def due(run: Run | None) -> OpenRound | None:
                asked = run.open if run else None
                return (
                    asked
                    if asked and site in asked.awaited and asked.number > request.after
                    else None
                )

            told = None
            run = self._engine.runs.get(study)
            # The two quick reports would send each of a long roster the list of all the others.
            skipped = 2 if run and len(run.plan.sites) > _FEW_SITES else 0
            for interval in _REPORT_INTERVALS[skipped:]:
                if (run := self._engine.runs.get(study)) and not due(run):
                    with suppress(TimeoutError):
                        async with asyncio.timeout(interval):
                            await run.changed.wait()
                    self._gate.admit(holder)
                if (asked := due(run)) and self._store.is_open(study):
                    return await send(_announce(asked), asked.question)
                status = self._store.status(study)
                if status.state == "done":
                    result = await asyncio.to_thread(self._store.result, study)
                    return await send(pb.NextStepResponse(result=result.header.to_proto()), result)
                if status.state == "open":
                    self._engine.check(study)
                # While the site's own answer is on its way, it has no use for the status.
                news = status != told and (site not in status.awaited or status.state == "failed")
                await context.write(pb.NextStepResponse(status=status.to_proto() if news else None))
                told = status
                if status.state == "failed":
                    break
        return None

    async def Answer(  # type: ignore[override]
        self, request_iterator: AsyncIterator[pb.AnswerRequest], context: Context
    ) -> None:
        async with self._gate.caller(context) as holder:
            site, requests = self._gate.admit(holder), aiter(request_iterator)
            async with self._gate.transfers.paced():
                first = await anext(requests, pb.AnswerRequest())
            if not first.HasField("header"):
                raise ProtocolError("An answer must start with its header.")
            study = self._store.find(first.header.study, site, first.header.uid)
            header, resume = ParcelHeader.from_proto(first.header.parcel), first.header.resume
            upload = Upload(self._engine, self._gate, holder, study, first.header.round, header)

            async def report() -> None:
                held = upload.arrival.received if upload.arrival else 0
                await context.write(pb.AnswerResponse(go_on=bool(upload.arrival), received=held))

            async def chunks() -> AsyncIterator[bytes]:
                """First read once the upload has its turn."""
                if (large := header.length > SMALL_PARCEL_BYTES) or resume:
                    heartbeat.now()
                told = time.monotonic()
                async for request in requests:
                    yield inflate(request.deflated) if request.deflated else request.chunk
                    # The site knows only from these reports how much has got through.
                    if large and time.monotonic() - told > _PROGRESS_SECONDS:
                        told = time.monotonic()
                        heartbeat.now()

            async with Heartbeat(report) as heartbeat:
                await self._gate.to_the_end(upload.accept(chunks(), self._arrivals, resume=resume))


def _announce(asked: OpenRound) -> pb.NextStepResponse:
    question = pb.Question(
        round=asked.number,
        kind=asked.request.kind,
        parcel=asked.question.header.to_proto(),
        residual=asked.request.residual,
    )
    return pb.NextStepResponse(question=question)
