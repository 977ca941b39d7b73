"""Conventions of every call: the protocol version, and how errors travel."""

import re

from fedpca_common.errors import FedPCAError, error_for
from fedpca_proto.v1 import common_pb2

PROTOCOL_KEY = "fedpca-protocol"
PROTOCOL_VERSION = "2"
ERROR_KEY = "fedpca-error-bin"

# A longer parcel waits for its turn. Its sender holds the rest back until then, since gRPC would
# otherwise buffer it at the coordinator.
SMALL_PARCEL_BYTES = 2**18

#: The coordinator says something this often in every open call, so a site can tell a dead link.
HEARTBEAT_SECONDS = 2.5
#: On a slow link the reply to a ping queues behind data.
PING_TIMEOUT_MS = 300_000

# gRPC drops metadata past 8 KB, and an error travels there.
_MOST_CHARACTERS = 900

_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9.-]{1,253})):([0-9]{1,5})")


def printable(text: str) -> str:
    """Keep the other party's text from steering a terminal or forging a line."""
    return "".join(c if c.isprintable() else "?" for c in text[:_MOST_CHARACTERS])


def failure_to_proto(error: FedPCAError) -> common_pb2.Failure:
    return common_pb2.Failure(
        status=error.status, cause=printable(error.cause), next_step=printable(error.next_step)
    )


def failure_from_proto(message: common_pb2.Failure) -> FedPCAError:
    return error_for(message.status, printable(message.cause), printable(message.next_step))


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split_address(address: str) -> tuple[str, int]:
    """The host and port of HOST:PORT or [IPV6]:PORT. Anything else is a ValueError."""
    match = _ADDRESS.fullmatch(address)
    if not match or int(match[3]) > 65_535:
        raise ValueError("not HOST:PORT")
    return match[1] or match[2], int(match[3])
