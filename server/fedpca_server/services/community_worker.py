"""The process of one community job: a request on its input, and the answer on its output.

Each is a message of communities.proto after its length, and then the body of its parcel.
"""

import os
import signal
import sys
import threading
from typing import cast

import numpy as np

from fedpca_common.communities.graph import Graph
from fedpca_common.communities.options import CommunityOptions, Method
from fedpca_common.errors import FedPCAError
from fedpca_common.transport import wire
from fedpca_common.transport.parcel import Parcel, ParcelHeader
from fedpca_proto.v1 import communities_pb2 as pb

LENGTH_BYTES = 4
#: Exit statuses. With `FAILED`, the message is empty and the body is the error.
FAILED, OUT_OF_MEMORY = 64, 65


def framed(message: bytes) -> bytes:
    return len(message).to_bytes(LENGTH_BYTES) + message


def options_of(asked: pb.DetectHeader) -> CommunityOptions:
    return CommunityOptions(k=asked.k or None, method=cast(Method, asked.method), seed=asked.seed)


def _end_with_the_daemon() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> int:
    # An interrupt in the operator's terminal is for the daemon, which then ends this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    from fedpca_server.communities.methods import detect

    source, sink = sys.stdin.buffer, sys.stdout.buffer
    asked = pb.DetectHeader.FromString(source.read(int.from_bytes(source.read(LENGTH_BYTES))))
    header = ParcelHeader.from_proto(asked.parcel)
    try:
        body = np.empty(header.length, np.uint8)
        if source.readinto(body.data) < header.length:  # type: ignore[union-attr]
            return 1
        threading.Thread(target=_end_with_the_daemon, daemon=True).start()
        graph = Graph.from_arrays(Parcel(header, body).arrays())
        result = Parcel.pack(detect(graph, options_of(asked)).to_arrays())
    except MemoryError:
        return OUT_OF_MEMORY
    except FedPCAError as error:
        sink.write(framed(b"") + wire.failure_to_proto(error).SerializeToString())
        return FAILED
    sink.write(framed(result.header.to_bytes()))
    sink.write(result.body.data)
    return 0


if __name__ == "__main__":
    sys.exit(main())
