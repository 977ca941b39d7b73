"""Has a request that is not protobuf refused as bad input.

gRPC decodes a request before its handler runs, and would report a failure as the server's own.
"""

from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import grpc
from google.protobuf.message import DecodeError

from fedpca_common.errors import InputError


class _Undecodable:
    """Stands in for a request, and raises within the gate as soon as the handler reads it."""

    def __getattr__(self, _: str) -> NoReturn:
        raise InputError("A message is not valid protobuf for its call.")


class Decoding(grpc.aio.ServerInterceptor):
    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        handler = await continuation(handler_call_details)
        if handler is None:
            return None
        parse = handler.request_deserializer

        def decode(data: bytes) -> object:
            try:
                return parse(data)
            except DecodeError:
                return _Undecodable()

        return handler._replace(request_deserializer=decode)
