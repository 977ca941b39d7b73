"""The daemon's side of mutual TLS, with a certificate that renews itself."""

import logging
import time
from pathlib import Path

import grpc

from fedpca_common.crypto import certificates
from fedpca_common.errors import FedPCAError
from fedpca_server.state import SETTINGS_FILE, Settings

_log = logging.getLogger(__name__)

_RENEWAL_SECONDS = 86_400


def _pems(settings: Settings) -> tuple[list[tuple[bytes, bytes]], bytes]:
    key = certificates.key_to_pem(settings.server_key).encode()
    chain = certificates.to_pem(settings.server_certificate()).encode()
    return [(key, chain)], certificates.to_pem(settings.authority.certificate).encode()


def fixed_credentials(settings: Settings) -> grpc.ServerCredentials:
    return grpc.ssl_server_credentials(*_pems(settings), require_client_auth=True)


def renewing_credentials(folder: Path) -> grpc.ServerCredentials:
    """Issue the certificate again, for the same key, each day and whenever the names change.

    gRPC asks before each handshake, and leaves open connections alone.
    """

    def stamp() -> tuple[float, int, int]:
        status = (folder / SETTINGS_FILE).stat()
        return time.time() // _RENEWAL_SECONDS, status.st_ino, status.st_mtime_ns

    def issue() -> grpc.ServerCertificateConfiguration:
        return grpc.ssl_server_certificate_configuration(*_pems(Settings.load(folder)))

    issued = stamp()

    def renewed() -> grpc.ServerCertificateConfiguration | None:
        nonlocal issued
        try:
            if (now := stamp()) == issued:
                return None
            configuration, issued = issue(), now
        except (OSError, FedPCAError):
            _log.exception("cannot renew the certificate")
            return None
        _log.info("certificate renewed")
        return configuration

    return grpc.dynamic_ssl_server_credentials(
        issue(),
        renewed,  # type: ignore[arg-type]
        require_client_authentication=True,
    )
