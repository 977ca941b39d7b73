"""A whole study on one machine: the real protocol, with one thread for each site."""

import os
import re
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fedpca.dataset import Dataset
from fedpca.embedded import embedded_coordinator
from fedpca.progress import Progress
from fedpca.protocol.limits import SiteLimits
from fedpca.results.result import Result
from fedpca.results.simulation import Simulation
from fedpca.site.connection import Connection
from fedpca.site.journal import Journal
from fedpca.site.participant import Participant
from fedpca.sources import ReadOptions, open_dataset
from fedpca_common.errors import InputError
from fedpca_common.options import split_options
from fedpca_common.plan import Plan, StudyOptions, check_name
from fedpca_proto.v1.study_pb2 import CANCEL_REASON_COMPUTATION


def simulate(
    data: Sequence[object] | Mapping[str, object],
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Simulation:
    """Run a study with one site for each item of `data`, through a coordinator on loopback.

    A site is named by its key, or its file's stem, or its position. `options` are those of
    `StudyOptions`, `ReadOptions` and `SiteLimits`.
    """
    study, reading, limits = split_options(options, StudyOptions, ReadOptions, SiteLimits)
    progress = progress or Progress()
    sources = _name_sites(data)
    roster = _roster_names(list(sources))
    plan = Plan.draft("simulation", roster, study)
    datasets = []
    for name, source in sources.items():
        progress.working(f"Reading {name}")
        datasets.append(open_dataset(source, reading))
    results = _run(plan, dict(zip(roster, datasets, strict=True)), limits, progress)
    return Simulation.of(plan, dict(zip(sources, results, strict=True)))


def _name_sites(data: Sequence[object] | Mapping[str, object]) -> dict[str, object]:
    if isinstance(data, Mapping):
        return {check_name(name, "site"): source for name, source in data.items()}
    if not isinstance(data, list | tuple):
        raise InputError("The data must be a list or a dict, with one item for each site.")
    paths = [Path(item).resolve() for item in data if isinstance(item, str | os.PathLike)]
    if len(set(paths)) < len(paths):
        raise InputError("The same file is given twice.", "Give each site's file once.")
    stems = [
        Path(Path(item).absolute().name.removesuffix(".gz")).stem
        if isinstance(item, str | os.PathLike)
        else f"site{number:0{len(str(len(data)))}}"
        for number, item in enumerate(data, 1)
    ]
    return dict(zip(_distinct(stems), data, strict=True))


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
        turn, participants = threading.Lock(), list[Participant]()
        for index, site in enumerate(datasets):
            credentials = coordinator.enroll(site)
            connection = stack.enter_context(Connection(credentials))
            journal = Journal(coordinator.folder / f"site{index}.db", durable=False)
            watcher = Progress() if index else progress
            participants.append(
                Participant(
                    credentials, connection, stack.enter_context(journal), limits, watcher, turn
                )
            )
        first = participants[0].connection
        first.create(plan)
        with ThreadPoolExecutor(len(datasets), "fedpca-site") as pool:
            # Nothing can resume a simulation, so its data needs no digest.
            futures = [
                pool.submit(participant.take_part, plan, dataset, b"", True)
                for participant, dataset in zip(participants, datasets.values(), strict=True)
            ]
            try:
                wait(futures, return_when="FIRST_EXCEPTION")
            finally:
                status = first.cancel(plan.name, CANCEL_REASON_COMPUTATION)
    errors = [error for future in futures if (error := future.exception())]
    if errors:
        # The site at fault knows more than those that only heard of its withdrawal.
        told = status.failure
        raise next((e for e in errors if told is None or e.args != told.args), errors[0])
    return [future.result() for future in futures]
