"""Trades invites for site certificates, and renews those."""

import asyncio
import logging
import time

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from fedpca_common.crypto import certificates
from fedpca_common.crypto.certificates import Holder, PublicKey
from fedpca_common.errors import InputError
from fedpca_proto.v1 import enrollment_pb2 as pb
from fedpca_proto.v1 import enrollment_pb2_grpc
from fedpca_server.services.gate import Context, Gate
from fedpca_server.state import State

_log = logging.getLogger(__name__)


def _proven_key(pem: bytes) -> PublicKey:
    try:
        request = x509.load_pem_x509_csr(pem)
        if not request.is_signature_valid:
            raise ValueError("the signature is wrong")
        return certificates.public_key_of(request)
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion) as error:
        raise InputError("The signing request is not a signed one for a P-256 key.") from error


class EnrollmentService(enrollment_pb2_grpc.EnrollmentServiceServicer):
    def __init__(self, state: State, gate: Gate) -> None:
        self._state = state
        self._gate = gate

    async def Enroll(self, request: pb.EnrollRequest, context: Context) -> pb.EnrollResponse:
        async with self._gate.caller(context) as invite:
            key = _proven_key(request.signing_request)
            certificate = self._state.settings.authority.issue(invite.name, certificates.SITE, key)
            await asyncio.to_thread(self._state.registry.enroll, invite, Holder.of(certificate))
            _log.info("site enrolled", extra={"site": invite.name})
            return pb.EnrollResponse(certificate=certificates.to_pem(certificate).encode())

    async def Renew(self, request: pb.RenewRequest, context: Context) -> pb.RenewResponse:
        async with self._gate.caller(context) as holder:
            site, key = self._gate.admit(holder), _proven_key(request.signing_request)
            certificate = self._state.settings.authority.issue(site, certificates.SITE, key)
            await asyncio.to_thread(self._state.registry.renew, holder, Holder.of(certificate))
            _log.info("site renewed", extra={"site": site})
            return pb.RenewResponse(certificate=certificates.to_pem(certificate).encode())

    async def CheckIn(self, request: pb.CheckInRequest, context: Context) -> pb.CheckInResponse:
        async with self._gate.site(context):
            return pb.CheckInResponse(skew=request.time - time.time())
