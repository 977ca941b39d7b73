"""Has chunks pass with few copies, and a request that is not protobuf refused as bad input.

gRPC decodes a request before its handler runs, and would report a failure as the server's own.
"""

from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import grpc
from google.protobuf.message import DecodeError

from fedpca_common import framing
from fedpca_common.errors import InputError
from fedpca_proto.v1.study_pb2 import AnswerRequest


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
        if handler_call_details.method.endswith(".StudyService/Answer"):
            parse = framing.parser(parse, AnswerRequest.CHUNK_FIELD_NUMBER)

        def decode(data: bytes) -> object:
            try:
                return parse(data)
            except DecodeError:
                return _Undecodable()

        return handler._replace(request_deserializer=decode, response_serializer=framing.serialize)
