"""The services that the daemon offers to sites."""

import grpc

from fedpca_proto.v1.communities_pb2_grpc import add_CommunityServiceServicer_to_server
from fedpca_proto.v1.enrollment_pb2_grpc import add_EnrollmentServiceServicer_to_server
from fedpca_proto.v1.study_pb2_grpc import add_StudyServiceServicer_to_server
from fedpca_server.engine import Engine
from fedpca_server.services.communities import CommunityService
from fedpca_server.services.enrollment import EnrollmentService
from fedpca_server.services.gate import Gate
from fedpca_server.services.studies import StudyService
from fedpca_server.state import State


def add_services(server: grpc.aio.Server, state: State, engine: Engine, gate: Gate) -> None:
    add_EnrollmentServiceServicer_to_server(EnrollmentService(state, gate), server)
    add_CommunityServiceServicer_to_server(CommunityService(gate), server)
    add_StudyServiceServicer_to_server(StudyService(engine, state.registry, gate), server)
