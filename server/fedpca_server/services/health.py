"""The standard gRPC health service, and a probe of it for the coordinator's own machine.

Like all else on the port, it answers only to a certificate from this coordinator's authority.
"""

from datetime import timedelta
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc  # type: ignore[import-untyped]

from fedpca_common.crypto import certificates
from fedpca_common.errors import UnreachableError
from fedpca_common.transport.wire import printable
from fedpca_server.state import Settings

_PROBE_SECONDS = 5


def add_health(server: grpc.aio.Server) -> Any:
    servicer = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
    return servicer


def probe(settings: Settings, address: str) -> None:
    """Raise unless the daemon at `address` serves. The probe's certificate fits no other call."""
    key = certificates.new_key()
    certificate = settings.authority.issue("probe", "probe", key.public_key(), timedelta(minutes=1))
    credentials = grpc.ssl_channel_credentials(
        *certificates.tls_pems(settings.authority.certificate, key, certificate)
    )
    options = [("grpc.ssl_target_name_override", settings.address), ("grpc.enable_http_proxy", 0)]
    with grpc.secure_channel(address, credentials, options) as channel:
        try:
            stub = health_pb2_grpc.HealthStub(channel)
            status = stub.Check(health_pb2.HealthCheckRequest(), _PROBE_SECONDS).status
            if status == health_pb2.HealthCheckResponse.SERVING:
                return
            cause = "it is shutting down"
        except grpc.RpcError as error:
            cause = printable(error.details() or error.code().name)
    raise UnreachableError(
        f"The coordinator is not serving at {address}: {cause}.",
        "Read its log. If it listens elsewhere, pass --address.",
    )
