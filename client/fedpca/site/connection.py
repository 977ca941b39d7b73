"""Calls to the coordinator, and how their failures become this project's errors."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeVar

import grpc

from fedpca.site.route import proxy_for
from fedpca.steps.conversation import Question
from fedpca_common.crypto import certificates
from fedpca_common.crypto.credentials import Credentials
from fedpca_common.errors import (
    BrokenCallError,
    FedPCAError,
    ProtocolError,
    RefusedError,
    UnreachableError,
)
from fedpca_common.protocol.plan import Plan
from fedpca_common.protocol.status import Status
from fedpca_common.transport import wire
from fedpca_common.transport.parcel import Assembly, Parcel, ParcelHeader
from fedpca_proto.v1 import common_pb2, enrollment_pb2, enrollment_pb2_grpc, study_pb2_grpc
from fedpca_proto.v1 import study_pb2 as pb

_Response = TypeVar("_Response")

METADATA = ((wire.PROTOCOL_KEY, wire.PROTOCOL_VERSION),)

_CALL_SECONDS = 30
_LONGEST_REDIAL_MS = 5_000

# The longest message is a list of studies with long rosters.
_MOST_MESSAGE_BYTES = 2**26

_OUTAGES = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,
)

# Pings keep an idle NAT mapping open, and notice a dead link.
_KEEPALIVE = [
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
]


class StudyKey(NamedTuple):
    """A call with a `uid` never reaches a later study of the same name."""

    name: str
    uid: str = ""


def _key(study: str | Plan | StudyKey) -> StudyKey:
    return StudyKey(study) if isinstance(study, str) else StudyKey(study.name, study.uid)


def open_channel(credentials: Credentials) -> grpc.Channel:
    holder = credentials.holder
    # The handshake would fail with no more than "Socket closed".
    if holder.expired:
        what = "invite" if holder.role == certificates.INVITE else "site's certificate"
        raise RefusedError(
            f"The {what} expired on {holder.expires:%Y-%m-%d at %H:%M} UTC.",
            "Ask the operator for a new invite.",
        )
    tls = grpc.ssl_channel_credentials(
        *certificates.tls_pems(credentials.authority, credentials.key, credentials.certificate)
    )
    proxy = proxy_for(credentials.address)
    options: list[tuple[str, int | str]] = [
        *_KEEPALIVE,
        ("grpc.http_proxy", proxy.geturl()) if proxy else ("grpc.enable_http_proxy", 0),
        ("grpc.service_config_disable_resolution", 1),
        # A retry needs no copy in gRPC of what was sent.
        ("grpc.enable_retries", 0),
        ("grpc.max_receive_message_length", _MOST_MESSAGE_BYTES),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", _LONGEST_REDIAL_MS),
        ("grpc.use_local_subchannel_pool", 1),
        # Read streams on the calling thread, which saves a hand-over for each message.
        ("SingleThreadedUnaryStream", 1),
    ]
    return grpc.secure_channel(f"dns:///{credentials.address}", tls, options)


class Connection:
    """One channel, whose failures arrive as this project's errors."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self.channel = open_channel(credentials)
        self._studies = study_pb2_grpc.StudyServiceStub(self.channel)
        self._enrollment = enrollment_pb2_grpc.EnrollmentServiceStub(self.channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.channel.close()

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Wrap every call on `channel` in this, and pass it `METADATA`."""
        try:
            yield
        except grpc.RpcError as error:
            raise self._translate(error) from None

    def _call(self, method: Callable[..., _Response], request: object) -> _Response:
        with self.calling():
            return method(request, _CALL_SECONDS, METADATA)

    def _translate(self, error: grpc.RpcError) -> FedPCAError:
        for item in error.trailing_metadata() or ():
            if item.key == wire.ERROR_KEY:
                return wire.failure_from_proto(common_pb2.Failure.FromString(item.value))
        address, code = self._credentials.address, error.code()
        details = wire.printable(error.details() or code.name)
        invited = self._credentials.holder.role == certificates.INVITE
        doctor = "fedpca doctor" + " --invite FILE" * invited
        if code in _OUTAGES:
            return UnreachableError(
                f"Cannot reach the coordinator at {address}: {details}.",
                f"Run `{doctor}` to find out why.",
            )
        if code == grpc.StatusCode.UNIMPLEMENTED:
            return RefusedError(
                f"The server at {address} does not offer this call.",
                "Upgrade the side with the older fedpca.",
            )
        return BrokenCallError(
            f"A call to {address} failed with {code.name}: {details}.",
            f"Run `{doctor}`, and ask the operator to read the log. Then try again.",
        )

    def enroll(self, key: certificates.PrivateKey) -> Credentials:
        """Trade the invite that this connection uses for a site's credentials."""
        request = enrollment_pb2.EnrollRequest(signing_request=certificates.signing_request(key))
        return self._certified(self._call(self._enrollment.Enroll, request).certificate, key)

    def renew(self) -> Credentials:
        """The site's credentials, with a fresh certificate for the same key."""
        key = self._credentials.key
        request = enrollment_pb2.RenewRequest(signing_request=certificates.signing_request(key))
        return self._certified(self._call(self._enrollment.Renew, request).certificate, key)

    def _certified(self, pem: bytes, key: certificates.PrivateKey) -> Credentials:
        try:
            issued = replace(
                self._credentials, certificate=certificates.from_pem(pem.decode()), key=key
            )
            issued.check(certificates.SITE)
            if issued.holder.name != self._credentials.holder.name:
                raise ValueError("another site's name")
        except ValueError as error:
            raise ProtocolError(
                "The coordinator sent a certificate that is not this site's."
            ) from error
        return issued

    def check_in(self) -> float:
        """The seconds by which this machine's clock is ahead of the coordinator's."""
        request = enrollment_pb2.CheckInRequest(time=round(time.time()))
        return self._call(self._enrollment.CheckIn, request).skew

    def create(self, plan: Plan, replaces: str = "") -> Status:
        request = pb.CreateStudyRequest(plan=plan.to_proto(), replaces=replaces)
        return Status.from_proto(self._call(self._studies.CreateStudy, request).status)

    def status(self, study: str) -> Status:
        request = pb.GetStudyRequest(study=study)
        return Status.from_proto(self._call(self._studies.GetStudy, request).status)

    def studies(self) -> list[Status]:
        response = self._call(self._studies.ListStudies, pb.ListStudiesRequest())
        return [Status.from_proto(status) for status in response.studies]

    def cancel(self, study: str | Plan | StudyKey, reason: int) -> Status:
        name, uid = _key(study)
        request = pb.CancelStudyRequest(
            study=name, uid=uid, reason=pb.CancelReason.ValueType(reason)
        )
        return Status.from_proto(self._call(self._studies.CancelStudy, request).status)

    def next_step(
        self,
        study: str | Plan,
        report: Callable[[Status], None],
        vet: Callable[[ParcelHeader], None] = lambda _: None,
    ) -> Question | Parcel:
        """Wait for the next question, or for the result.

        `report` hears how the study stands. `vet` sees a parcel's header before its body is read.
        """
        name, uid = _key(study)
        request = pb.NextStepRequest(study=name, uid=uid)
        while True:
            with self.calling():
                stream = self._studies.NextStep(request, metadata=METADATA)
                try:
                    for response in stream:
                        if response.HasField("question"):
                            asked = response.question
                            parcel = receive_parcel(asked.parcel, stream, vet)
                            return Question(asked.round, asked.kind, parcel, asked.residual)
                        if response.HasField("result"):
                            return receive_parcel(response.result, stream, vet)
                        if not response.HasField("status"):
                            raise ProtocolError("The coordinator sent a chunk with no header.")
                        report(Status.from_proto(response.status))
                finally:
                    stream.cancel()

    def answer(self, study: str | Plan, round_number: int, parcel: Parcel) -> None:
        (name, uid), its_turn = _key(study), threading.Event()

        def requests() -> Iterator[pb.AnswerRequest]:
            header = pb.AnswerHeader(
                study=name, uid=uid, round=round_number, parcel=parcel.header.to_proto()
            )
            yield pb.AnswerRequest(header=header)
            its_turn.wait()
            yield from (pb.AnswerRequest(chunk=chunk) for chunk in parcel.chunks())

        with self.calling():
            if parcel.header.length <= wire.SMALL_PARCEL_BYTES:
                its_turn.set()
                self._studies.Answer(requests(), metadata=METADATA)
                return
            call = self._studies.Answer.future(requests(), metadata=METADATA)
            try:
                call.initial_metadata()
                its_turn.set()
                call.result()
            finally:
                call.cancel()
                its_turn.set()


def receive_parcel(
    announced: common_pb2.ParcelHeader,
    stream: Iterator[Any],
    vet: Callable[[ParcelHeader], None] = lambda _: None,
) -> Parcel:
    """The parcel whose chunks make up the rest of a stream of responses."""
    header = ParcelHeader.from_proto(announced)
    vet(header)
    assembly = Assembly(header)
    for response in stream:
        assembly.add(response.chunk)
    return assembly.finish()
