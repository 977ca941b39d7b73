"""A whole study on one machine: the real protocol, with one thread for each site."""

import os
import re
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from fedpca.api.embedded import embedded_coordinator
from fedpca.api.results import Result, Simulation
from fedpca.matrices.rehearsal import compiling_ahead
from fedpca.readers.bounds import with_bounds
from fedpca.readers.dataset import Dataset
from fedpca.readers.sources import ReadOptions, open_dataset
from fedpca.readers.tables.readers import no_such_column
from fedpca.readers.tables.table import Table
from fedpca.site.connection import Connection
from fedpca.site.exchange import Exchange
from fedpca.site.journal import Journal
from fedpca.site.progress import Progress
from fedpca.steps.findings.finding import FindingError
from fedpca.steps.findings.offline import all_together
from fedpca.steps.limits import SiteLimits
from fedpca.steps.study import Study
from fedpca_common.crypto.credentials import Credentials
from fedpca_common.errors import InputError
from fedpca_common.options import split_options
from fedpca_common.protocol.plan import Plan, StudyOptions, check_name
from fedpca_common.threads import thread_count
from fedpca_proto.v1.study_pb2 import CANCEL_REASON_COMPUTATION

_MANY_SITES, _FEW_ROWS = 20, 1000


@dataclass(frozen=True, kw_only=True)
class _ReadingForAll(ReadOptions):
    """An option may name a column that only some of the sites have."""

    strict: ClassVar[bool] = False


class _InCrowd(Connection):
    """One of many small sites. Its calls go straight to the service, and it sends in its `turn`."""

    def __init__(self, credentials: Credentials, stub: Any, turn: threading.Semaphore) -> None:
        super().__init__(credentials)
        self._studies, self._turn = stub, turn

    def answer(self, *arguments: Any, **keywords: Any) -> None:
        with self._turn:
            super().answer(*arguments, **keywords)


@compiling_ahead()
def simulate(
    data: Sequence[object] | Mapping[str, object],
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Simulation:
    """Run a study with one site for each item of `data`, through a coordinator on loopback.

    An item is an array, a sparse matrix, a data frame, AnnData, a Dask array, a path, or what
    `read` returns. A site is named by its key, or its file's stem, or its position. `options` are
    those of `fedpca simulate`. The sites divide `memory` among them. Over 20 sites of under 1,000
    rows each send the same messages without the socket.
    """
    options = with_bounds(options)
    study, reading, limits = split_options(options, StudyOptions, _ReadingForAll, SiteLimits)
    study = replace(study, standardize=study.standardize or bool(reading.categorical))
    progress = progress or Progress()
    sources = _name_sites(data)
    roster = _roster_names(list(sources))
    plan = Plan.draft("simulation", roster, study)
    notes = []
    if len(roster) < limits.min_sites:
        notes.append(
            f"A real study of {len(roster)} sites would be refused, unless each passed --min-sites "
            f"{len(roster)}: with two, each can subtract its own part from every sum."
        )
        limits = replace(limits, min_sites=len(roster))
    datasets = []
    for name, source in sources.items():
        progress.working(f"Reading {name}")
        datasets.append(open_dataset(source, reading.with_share(1 / len(sources))))
    tables = [dataset for dataset in datasets if isinstance(dataset, Table)]
    if tables and (unknown := set.intersection(*(set(table.unmatched) for table in tables))):
        raise no_such_column("The data", sorted(unknown))
    results = _run(plan, dict(zip(roster, datasets, strict=True)), limits, progress)
    return Simulation.of(plan, dict(zip(sources, results, strict=True)), notes)


def _name_sites(data: Sequence[object] | Mapping[str, object]) -> dict[str, object]:
    if isinstance(data, Mapping):
        return {check_name(name, "site"): source for name, source in data.items()}
    if not isinstance(data, list | tuple):
        raise InputError("The data must be a list or a dict, with one item for each site.")
    paths = [Path(item).resolve() for item in data if isinstance(item, str | os.PathLike)]
    if len(set(paths)) < len(paths):
        raise InputError("The same file is given twice.", "Give each site's file once.")
    stems = [
        _stem(Path(item))
        if isinstance(item, str | os.PathLike)
        else f"site{number:0{len(str(len(data)))}}"
        for number, item in enumerate(data, 1)
    ]
    return dict(zip(_distinct(stems), data, strict=True))


def _stem(path: Path) -> str:
    """A pattern goes by what stands before its first wildcard, or else by its folder."""
    if not path.exists() and (start := re.match(r"(.*?)[._-]?(?:chr)?[*?[]", path.name)):
        return start[1] or path.resolve().parent.name
    return path.resolve().name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem


def _roster_names(names: list[str]) -> list[str]:
    """A file's stem may hold anything, and a site's name may not."""
    return _distinct(
        [re.sub(r"[^\w.-]", "_", n, flags=re.ASCII).lstrip("._-")[:56] or "site" for n in names]
    )


def _distinct(names: list[str]) -> list[str]:
    """Number any names that would share a folder, even where case does not count."""
    if len({name.casefold() for name in names}) == len(names):
        return names
    return [f"{name}-{number}" for number, name in enumerate(names, 1)]


def _run(
    plan: Plan, datasets: Mapping[str, Dataset], limits: SiteLimits, progress: Progress
) -> list[Result]:
    with ExitStack() as stack:
        coordinator = stack.enter_context(embedded_coordinator())
        # One site fills the cores in its products, and the others use them meanwhile in the rest.
        # Many small sites would only fight each other and the coordinator for the interpreter.
        small = max(dataset.n_rows for dataset in datasets.values()) < _FEW_ROWS
        crowded = small and len(datasets) > _MANY_SITES
        turn = threading.Semaphore(1 if crowded else min(thread_count() + 1, 3))
        exchanges = list[Exchange]()
        for index, site in enumerate(datasets):
            credentials = coordinator.enroll(site)
            connection = stack.enter_context(
                _InCrowd(credentials, coordinator.direct(credentials), turn)
                if crowded
                else Connection(credentials)
            )
            connection.link.watched = False
            journal = Journal(coordinator.folder / f"site{index}.db", durable=False)
            watcher = Progress() if index else progress
            study = Study[Any, Any](plan, datasets[site], limits)
            stack.enter_context(journal)
            exchanges.append(
                Exchange(
                    study, credentials, connection, journal, watcher, turn=turn, seed=bytes(32)
                )
            )
        first = exchanges[0].connection
        first.create(plan)
        with ThreadPoolExecutor(len(datasets), "fedpca-site") as pool:
            # Nothing can resume a simulation, so its data needs no digest.
            futures = [pool.submit(exchange.take_part, b"", True) for exchange in exchanges]
            try:
                # A wait with no timeout would not hear Ctrl-C once polars is loaded.
                while (state := wait(futures, 0.2, "FIRST_EXCEPTION")).not_done:
                    if any(future.exception() for future in state.done):
                        break
            finally:
                status = first.cancel(plan.name, CANCEL_REASON_COMPUTATION)
    errors = [error for future in futures if (error := future.exception())]
    if stops := [error for error in errors if isinstance(error, FindingError)]:
        raise all_together(stops, [exchange.study for exchange in exchanges])
    if errors:
        # The site at fault knows more than those that only heard of its withdrawal.
        told = status.failure
        raise next((e for e in errors if told is None or e.args != told.args), errors[0])
    return [Result(**vars(future.result())) for future in futures]
