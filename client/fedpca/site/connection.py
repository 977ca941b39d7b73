"""Calls to the coordinator. This is the only file in which a site speaks gRPC."""

import ipaddress
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

import grpc

from fedpca.protocol.conversation import Question
from fedpca_common import certificates, wire
from fedpca_common.credentials import Credentials
from fedpca_common.errors import FedPCAError, ProtocolError, RefusedError, UnreachableError
from fedpca_common.parcel import Assembly, Header, Parcel
from fedpca_common.plan import Plan
from fedpca_common.status import Status
from fedpca_proto.v1 import common_pb2, enrollment_pb2, enrollment_pb2_grpc, study_pb2_grpc
from fedpca_proto.v1 import study_pb2 as pb

METADATA = ((wire.PROTOCOL_KEY, wire.PROTOCOL_VERSION),)

_CALL_SECONDS = 30

# Pings keep an idle NAT mapping open, and notice a dead link.
_KEEPALIVE = [
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
]


def _is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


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
        certificates.to_pem(credentials.authority).encode(),
        certificates.key_to_pem(credentials.key).encode(),
        certificates.to_pem(credentials.certificate).encode(),
    )
    options = [
        *_KEEPALIVE,
        ("grpc.enable_http_proxy", int(not _is_loopback(credentials.address))),
        ("grpc.max_reconnect_backoff_ms", 5_000),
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

    def _translate(self, error: grpc.RpcError) -> FedPCAError:
        for item in error.trailing_metadata() or ():
            if item.key == wire.ERROR_KEY:
                return wire.failure_from_proto(common_pb2.Failure.FromString(item.value))
        return UnreachableError(
            f"Cannot reach the coordinator at {self._credentials.address}: "
            f"{wire.printable(error.details() or error.code().name)}.",
            "Check that it is running, and that this machine may dial its port.",
        )

    def enroll(self, key: certificates.PrivateKey) -> Credentials:
        """Trade the invite that this connection uses for a site's credentials."""
        request = enrollment_pb2.EnrollRequest(signing_request=certificates.signing_request(key))
        with self.calling():
            stub = enrollment_pb2_grpc.EnrollmentServiceStub(self.channel)
            pem = stub.Enroll(request, _CALL_SECONDS, METADATA).certificate.decode()
        return replace(self._credentials, certificate=certificates.from_pem(pem), key=key)

    def create(self, plan: Plan) -> Status:
        request = pb.CreateStudyRequest(plan=plan.to_proto())
        with self.calling():
            response = self._studies.CreateStudy(request, _CALL_SECONDS, METADATA)
        return Status.from_proto(response.status)

    def status(self, study: str) -> Status:
        with self.calling():
            response = self._studies.GetStudy(
                pb.GetStudyRequest(study=study), _CALL_SECONDS, METADATA
            )
        return Status.from_proto(response.status)

    def studies(self) -> list[Status]:
        with self.calling():
            response = self._studies.ListStudies(pb.ListStudiesRequest(), _CALL_SECONDS, METADATA)
        return [Status.from_proto(status) for status in response.studies]

    def cancel(self, study: str, reason: pb.CancelReason.ValueType) -> Status:
        request = pb.CancelStudyRequest(study=study, reason=reason)
        with self.calling():
            response = self._studies.CancelStudy(request, _CALL_SECONDS, METADATA)
        return Status.from_proto(response.status)

    def next_step(self, study: str, report: Callable[[Status], None]) -> Question | Parcel:
        """Wait for the next question, or for the result. `report` hears how the study stands."""
        while True:
            with self.calling():
                stream = self._studies.NextStep(pb.NextStepRequest(study=study), metadata=METADATA)
                try:
                    for response in stream:
                        if response.HasField("question"):
                            asked = response.question
                            parcel = _assemble(asked.parcel, stream)
                            return Question(asked.round, asked.kind, parcel, asked.residual)
                        if response.HasField("result"):
                            return _assemble(response.result, stream)
                        if not response.HasField("status"):
                            raise ProtocolError("The coordinator sent a chunk with no header.")
                        report(Status.from_proto(response.status))
                finally:
                    stream.cancel()

    def answer(self, study: str, round_number: int, parcel: Parcel) -> None:
        def requests() -> Iterator[pb.AnswerRequest]:
            header = pb.AnswerHeader(
                study=study, round=round_number, parcel=parcel.header.to_proto()
            )
            yield pb.AnswerRequest(header=header)
            for chunk in parcel.chunks():
                yield pb.AnswerRequest(chunk=chunk)

        with self.calling():
            self._studies.Answer(requests(), metadata=METADATA)


def _assemble(header: common_pb2.ParcelHeader, stream: Iterator[pb.NextStepResponse]) -> Parcel:
    assembly = Assembly(Header.from_proto(header))
    for response in stream:
        assembly.add(response.chunk)
    return assembly.finish()
