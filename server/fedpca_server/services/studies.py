"""The study service: creating, watching and answering studies."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from fedpca_common.errors import InputError, ProtocolError, StudyFailedError, some_of
from fedpca_common.limits import MAX_DEADLINE_DAYS
from fedpca_common.parcel import Header, Parcel
from fedpca_common.plan import Plan
from fedpca_common.status import Status
from fedpca_proto.v1 import study_pb2 as pb
from fedpca_proto.v1 import study_pb2_grpc
from fedpca_server import uploads
from fedpca_server.engine import Engine
from fedpca_server.registry import Registry
from fedpca_server.services.gate import Context, Gate

# Seconds between the status messages of one wait. They are for display: a new question wakes a
# site at once. After the last one the site calls again.
_REPORT_INTERVALS = (0.3, 1, 2, 2, 5, 5, 5, 10, 10, 10)

_REASONS = {
    pb.CANCEL_REASON_DATA: "withdrew: its data does not fit the study",
    pb.CANCEL_REASON_LIMITS: "withdrew: its privacy limits forbid an answer",
    pb.CANCEL_REASON_PROTOCOL: "withdrew: it was asked something outside the plan",
    pb.CANCEL_REASON_COMPUTATION: "withdrew: it could not compute its answer",
}


class StudyService(study_pb2_grpc.StudyServiceServicer):
    def __init__(self, engine: Engine, registry: Registry, gate: Gate) -> None:
        self._engine = engine
        self._registry = registry
        self._gate = gate

    async def _status(self, study: str, site: str) -> Status:
        return await asyncio.to_thread(self._engine.store.status, study, site)

    async def CreateStudy(
        self, request: pb.CreateStudyRequest, context: Context
    ) -> pb.CreateStudyResponse:
        async with self._gate.site(context) as site:
            plan = Plan.from_proto(request.plan)
            await asyncio.to_thread(self._check_plan, plan, site)
            await self._gate.to_the_end(self._engine.create(plan))
            return pb.CreateStudyResponse(status=(await self._status(plan.name, site)).to_proto())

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
            return pb.GetStudyResponse(status=(await self._status(request.study, site)).to_proto())

    async def ListStudies(
        self, request: pb.ListStudiesRequest, context: Context
    ) -> pb.ListStudiesResponse:
        async with self._gate.site(context) as site:
            statuses = await asyncio.to_thread(self._engine.store.studies, site)
            return pb.ListStudiesResponse(studies=[status.to_proto() for status in statuses])

    async def CancelStudy(
        self, request: pb.CancelStudyRequest, context: Context
    ) -> pb.CancelStudyResponse:
        async with self._gate.site(context) as site:
            await self._status(request.study, site)
            error = StudyFailedError(
                f"Site {site} {_REASONS.get(request.reason, 'cancelled the study')}.",
                "Ask that site why, then create a new study.",
            )
            await self._gate.to_the_end(self._engine.fail(request.study, error))
            status = await self._status(request.study, site)
            return pb.CancelStudyResponse(status=status.to_proto())

    async def NextStep(
        self, request: pb.NextStepRequest, context: Context
    ) -> AsyncIterator[pb.NextStepResponse]:
        async with self._gate.caller(context) as holder:
            site = await self._gate.admit(holder)
            for interval in _REPORT_INTERVALS:
                run = self._engine.runs.get(request.study)
                if run and site in run.plan.sites and not (run.open and site in run.open.awaited):
                    with suppress(TimeoutError):
                        await asyncio.wait_for(run.changed.wait(), interval)
                    await self._gate.admit(holder)
                if run and (asked := run.open) and site in asked.awaited:
                    question = pb.Question(
                        round=asked.number,
                        kind=asked.round.kind,
                        parcel=asked.question.header.to_proto(),
                        residual=asked.round.residual,
                    )
                    yield pb.NextStepResponse(question=question)
                    parcel: Parcel = asked.question
                    break
                status = await self._status(request.study, site)
                if status.state == "done":
                    parcel = await asyncio.to_thread(self._engine.store.result, request.study)
                    yield pb.NextStepResponse(result=parcel.header.to_proto())
                    break
                yield pb.NextStepResponse(status=status.to_proto())
                if status.state == "failed":
                    return
            else:
                return
            for chunk in parcel.chunks():
                yield pb.NextStepResponse(chunk=chunk)

    async def Answer(
        self, request_iterator: AsyncIterator[pb.AnswerRequest], context: Context
    ) -> pb.AnswerResponse:
        async with self._gate.site(context) as site:
            requests = aiter(request_iterator)
            first = await anext(requests, pb.AnswerRequest())
            if not first.HasField("header"):
                raise ProtocolError("An answer must start with its header.")
            study, number = first.header.study, first.header.round
            header = Header.from_proto(first.header.parcel)
            chunks = (request.chunk async for request in requests)
            await self._gate.to_the_end(
                uploads.accept(self._engine, study, site, number, header, chunks)
            )
            return pb.AnswerResponse()
