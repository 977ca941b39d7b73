"""Prometheus metrics. They count things, and name no study or site."""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fedpca_common.errors import InputError
from fedpca_common.transport.wire import split_address
from fedpca_server.engine.engine import Engine
from fedpca_server.services.gate import Gate
from fedpca_server.state import State


def _by_label(
    family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[str, int], *always: str
) -> Metric:
    for label, value in (dict.fromkeys(always, 0) | dict(values)).items():
        family.add_metric([label], value)
    return family


@dataclass(eq=False)
class _Coordinator(Collector):
    state: State
    engine: Engine
    gate: Gate

    def collect(self) -> Iterator[Metric]:
        sites, gate = self.state.registry.sites(), self.gate
        yield _by_label(
            GaugeMetricFamily("fedpca_studies", "Stored studies.", labels=["state"]),
            self.state.store.count_by_state(),
            *("open", "done", "failed"),
        )
        yield _by_label(
            GaugeMetricFamily("fedpca_sites", "Known sites.", labels=["state"]),
            Counter(site.state for site in sites),
            *("invited", "enrolled", "revoked"),
        )
        yield _by_label(
            CounterMetricFamily("fedpca_calls", "Calls that have ended.", labels=["code"]),
            gate.outcomes,
            "OK",
        )
        yield _by_label(
            CounterMetricFamily("fedpca_parcel_bytes", "Bytes moved.", labels=["direction"]),
            gate.transfers.moved,
            *("in", "out"),
        )
        yield CounterMetricFamily(
            "fedpca_rounds", "Rounds that every site has answered.", self.engine.rounds_closed
        )
        yield GaugeMetricFamily("fedpca_active_calls", "Calls in progress.", gate.active_calls)
        free = shutil.disk_usage(self.state.folder).free
        yield GaugeMetricFamily("fedpca_disk_free_bytes", "Room on the state's disk.", free)
        yield GaugeMetricFamily(
            "fedpca_studies_waiting_for_disk",
            "Studies with something that the disk did not take.",
            self.engine.waiting_for_disk(),
        )
        if expiries := [site.expires.timestamp() for site in sites if site.state == "enrolled"]:
            yield GaugeMetricFamily(
                "fedpca_first_site_expiry_timestamp_seconds",
                "When the first site's certificate expires.",
                min(expiries),
            )


@contextmanager
def exporting(listen: str, state: State, engine: Engine, gate: Gate) -> Iterator[None]:
    """Serve /metrics over plain HTTP on `listen`."""
    registry = CollectorRegistry()
    registry.register(_Coordinator(state, engine, gate))
    ProcessCollector(registry=registry)
    try:
        host, port = split_address(listen)
        server, _ = start_http_server(port, host, registry)
    except (ValueError, OSError) as error:
        raise InputError(
            f"Cannot serve metrics on {listen}: {error}.", "Pass another --metrics ADDRESS:PORT."
        ) from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
