"""Calls to the coordinator, and how their failures become this project's errors."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from queue import SimpleQueue
from typing import Any, NamedTuple, Self, TypeVar

import grpc

from fedpca.site.link import Link, SilenceError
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
from fedpca_common.transport.parcel import Assembly, Parcel, ParcelHeader, deflate, inflate
from fedpca_proto.v1 import common_pb2, enrollment_pb2, enrollment_pb2_grpc, study_pb2_grpc
from fedpca_proto.v1 import study_pb2 as pb

_Response = TypeVar("_Response")

METADATA = ((wire.PROTOCOL_KEY, wire.PROTOCOL_VERSION),)

_CALL_SECONDS = 30
_LONGEST_REDIAL_MS = 1_000
_CONNECT_MS = 7_500

# The longest message is a list of studies with long rosters.
_MOST_MESSAGE_BYTES = 2**26

_OUTAGES = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,
)
_GARBLED = (grpc.StatusCode.UNKNOWN,)

# Pings keep an idle NAT mapping open. It is the coordinator's heartbeats that show a dead link.
_KEEPALIVE = [
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", wire.PING_TIMEOUT_MS),
    ("grpc.http2.ping_timeout_ms", wire.PING_TIMEOUT_MS),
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
        # Despite its name, this limits one attempt to connect.
        ("grpc.min_reconnect_backoff_ms", _CONNECT_MS),
        ("grpc.use_local_subchannel_pool", 1),
        # Read streams on the calling thread, which saves a hand-over for each message.
        ("SingleThreadedUnaryStream", 1),
    ]
    return grpc.secure_channel(f"dns:///{credentials.address}", tls, options)


class Connection:
    """One channel, whose failures arrive as this project's errors."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self.link = Link()
        #: The last parcel that came, whole or in part, so that none is fetched twice.
        self._assembly: Assembly | None = None
        #: The call for the next step, made together with the last answer.
        self._ahead: Any = None
        #: Whether the last answer got through, so that the coordinator holds no part of the next.
        self._flowing = False
        self._open()

    def _open(self) -> None:
        self.channel = open_channel(self._credentials)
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
            failure = self._translate(error)
            if isinstance(failure, UnreachableError):
                self.link.cut()
            raise failure from None
        except SilenceError:
            self.link.cut()
            self.channel.close()
            self._open()
            raise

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
        # A connection that is cut in the middle of a message can end with any code.
        if code in _OUTAGES or (code in _GARBLED and self.link.has_moved):
            what = "Lost the connection to" if self.link.has_moved else "Cannot reach"
            return UnreachableError(
                f"{what} the coordinator at {address}: {details}.",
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
        while True:
            request = pb.NextStepRequest(study=name, uid=uid)
            if self._assembly:
                request.digest, request.have = self._assembly.header.digest, self._assembly.received
            with self.calling():
                ahead, self._ahead = self._ahead, None
                call = ahead or self._studies.NextStep(request, metadata=METADATA)
                with closing(self.link.hear(call)) as stream:
                    for response in stream:
                        if response.HasField("question"):
                            asked = response.question
                            parcel = self._receive(asked.parcel, stream, vet)
                            return Question(asked.round, asked.kind, parcel, asked.residual)
                        if response.HasField("result"):
                            return self._receive(response.result, stream, vet)
                        if response.HasField("chunk"):
                            raise ProtocolError("The coordinator sent a chunk with no header.")
                        if response.HasField("status"):
                            report(Status.from_proto(response.status))

    def _receive(
        self,
        announced: common_pb2.ParcelHeader,
        stream: Iterator[Any],
        vet: Callable[[ParcelHeader], None],
    ) -> Parcel:
        header, known = ParcelHeader.from_proto(announced), self._assembly
        vet(header)
        if known and known.header.digest == header.digest:
            known.header = header
        else:
            known = self._assembly = Assembly(header)
        if known.received < header.length:
            self.link.moved("receiving", 0, known.received, header.length)
        for response in stream:
            known.add(inflate(response.chunk))
            self.link.moved("receiving", len(response.chunk), known.received, header.length)
        return known.finish()

    def answer(self, study: str | Plan, round_number: int, parcel: Parcel) -> None:
        """Return once the answer is durable. A second call goes on where the first was cut."""
        (name, uid), length = _key(study), parcel.header.length
        resume = length > wire.SMALL_PARCEL_BYTES and not self._flowing
        header = pb.AnswerHeader(
            study=name, uid=uid, round=round_number, parcel=parcel.header.to_proto(), resume=resume
        )
        starts, done = SimpleQueue[int](), None

        def piece(chunk: bytes) -> pb.AnswerRequest:
            """The first answer is the list of features."""
            if round_number == 1:
                return pb.AnswerRequest(deflated=deflate(chunk, level=1))
            return pb.AnswerRequest(chunk=chunk)

        def requests() -> Iterator[pb.AnswerRequest]:
            yield pb.AnswerRequest(header=header)
            if length and not resume:
                yield piece(parcel.body[: wire.SMALL_PARCEL_BYTES].tobytes())
            if length > wire.SMALL_PARCEL_BYTES:
                yield from map(piece, parcel.chunks(starts.get()))

        self._flowing = False
        with self.calling(), ExitStack() as stack:
            stack.callback(starts.put, length)
            call = self._studies.Answer(requests(), metadata=METADATA)
            following = pb.NextStepRequest(study=name, uid=uid, after=round_number)
            ahead = self._studies.NextStep(following, metadata=METADATA)
            stack.callback(lambda: self._flowing or ahead.cancel())
            for response in stack.enter_context(closing(self.link.hear(call))):
                if response.go_on:
                    if done is None:
                        done = response.received * resume
                        starts.put(done if resume else wire.SMALL_PARCEL_BYTES)
                    self.link.moved("sending", response.received - done, response.received, length)
                    done = response.received
            self._flowing, self._ahead, self._assembly = True, ahead, None


def receive_parcel(announced: common_pb2.ParcelHeader, stream: Iterator[Any]) -> Parcel:
    """The parcel whose chunks make up the rest of a stream of responses."""
    assembly = Assembly(ParcelHeader.from_proto(announced))
    for response in stream:
        assembly.add(inflate(response.chunk))
    return assembly.finish()
