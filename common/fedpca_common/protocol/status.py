"""Where a study stands, as its members and the operator see it."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Literal, Self, TypeAlias

from fedpca_common.errors import FedPCAError, ProtocolError
from fedpca_common.protocol.plan import Plan
from fedpca_common.transport.wire import failure_from_proto, failure_to_proto, printable
from fedpca_proto.v1 import plan_pb2, study_pb2

State: TypeAlias = Literal["open", "done", "failed"]

_STATES: dict[State, study_pb2.StudyState.ValueType] = {
    "open": study_pb2.STUDY_STATE_OPEN,
    "done": study_pb2.STUDY_STATE_DONE,
    "failed": study_pb2.STUDY_STATE_FAILED,
}

# Every waiting site is told the same plan again and again.
_plan_proto = lru_cache(maxsize=64)(Plan.to_proto)


@lru_cache(maxsize=64)
def parse_plan(message: bytes) -> Plan:
    """Every status holds its plan, so the same few are parsed again and again."""
    return Plan.from_proto(plan_pb2.Plan.FromString(message))


@dataclass(frozen=True)
class Status:
    plan: Plan
    state: State
    round: int = 0
    kind: str = ""
    awaited: tuple[str, ...] = ()
    failure: FedPCAError | None = None

    @classmethod
    def from_proto(cls, message: study_pb2.StudyStatus) -> Self:
        state = next((name for name, code in _STATES.items() if code == message.state), None)
        if state is None:
            raise ProtocolError("The coordinator reports an unknown state.")
        plan = parse_plan(message.plan.SerializeToString())
        roster = set(plan.sites)
        return cls(
            plan,
            state,
            message.round,
            printable(message.kind),
            tuple(site if site in roster else printable(site) for site in message.awaited),
            failure_from_proto(message.failure) if state == "failed" else None,
        )

    def to_proto(self) -> study_pb2.StudyStatus:
        return study_pb2.StudyStatus(
            plan=_plan_proto(self.plan),
            state=_STATES[self.state],
            round=self.round,
            kind=self.kind,
            awaited=self.awaited,
            failure=failure_to_proto(self.failure) if self.failure else None,
        )

    @property
    def detail(self) -> str:
        """One line for a person."""
        if self.failure:
            return self.failure.cause
        if self.state == "done":
            return "the result is ready"
        if self.awaited:
            return f"round {self.round} ({self.kind}) waits for {', '.join(self.awaited)}"
        return "the coordinator is computing"

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            **asdict(self.plan),
            "deadline": datetime.fromtimestamp(self.plan.deadline, UTC),
            "state": self.state,
            "round": self.round,
            "kind": self.kind,
            "awaited": self.awaited,
            "detail": self.detail,
        }


def print_statuses(statuses: list[Status]) -> None:
    from fedpca_common.commands import print_table

    rows = [
        (
            item.plan.name,
            item.plan.method,
            item.plan.k,
            len(item.plan.sites),
            item.state,
            item.detail,
        )
        for item in statuses
    ]
    print_table(("STUDY", "METHOD", "K", "SITES", "STATE", "DETAIL"), rows)
