"""Kills the coordinator and the sites in mid-study, restarts them, and checks the outcome.

    python -m benchmarks.faults.crashes --named        # each durable write of each kind of round
    python -m benchmarks.faults.crashes --random 200   # SIGKILL at random moments

Every party is a process of its own, forked from this one so that a restart is cheap. This one
therefore never touches gRPC. The product has no crash switch: each child wraps its own
`Database.transaction`. A study passes if its result equals that of an undisturbed one, no round
is asked again once its answer was acknowledged, no mask covers two answers, and nothing is left.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", GRPC_VERBOSITY="NONE")

import argparse
import json
import random
import signal
import tempfile
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

import fedpca.api.simulation
import fedpca_server.services.health  # noqa: F401 (loaded before the forks)
from benchmarks.harness import free_port
from fedpca import Site
from fedpca.matrices.calls import encode
from fedpca.readers.sources import ReadOptions, open_dataset
from fedpca.site import connection, retry
from fedpca.site.connection import Connection
from fedpca.site.journal import Journal
from fedpca.steps import keyring
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError
from fedpca_common.protocol.plan import Plan
from fedpca_common.storage import database, drafts
from fedpca_common.transport.parcel import Parcel
from fedpca_server.daemon import Upkeep, serve_until_signal
from fedpca_server.engine.store import StudyStore
from fedpca_server.state import State, initialize

Job = Callable[[], object]
# Gives the ID of a process that is to be killed now, if there is one.
Victim = Callable[[], int | None]

SITES = ("a", "b", "c")
SECONDS_PER_STUDY = 120

# Between them they have every kind of round. The number is that of the features.
STUDIES = {
    "auto": (40, {"method": "auto"}),
    "exact": (300, {"method": "exact"}),
    "narrow": (40, {"method": "exact"}),
    "masked": (300, {"method": "one-shot", "encrypt": True}),
    "readable": (300, {"method": "one-shot"}),
    "genotypes": (400, {"method": "exact", "prune": True, "prune_window": 4}),
}


def make_parts(dim: int) -> list[Array]:
    rng = np.random.default_rng(dim)
    axes = np.linalg.qr(rng.standard_normal((dim, 2)))[0]
    return [
        (rng.standard_normal((n, 2)) * (60, 40)) @ axes.T + rng.standard_normal((n, dim))
        for n in (200, 210, 220)
    ]


def make_cohorts(folder: Path, dim: int) -> tuple[list[Path], Array]:
    """Three populations as .bed files, and their pooled rows on PLINK's scale."""
    rng = np.random.default_rng(dim)
    calls = np.vstack([rng.binomial(2, rng.uniform(0.2, 0.8, dim), (200, dim)) for _ in SITES])
    calls[:, 1] = calls[:, 0]
    for number, site in enumerate(SITES):
        rows = encode(calls[number::3].T.astype(np.int8, order="C"))
        (folder / f"{site}.bed").write_bytes(b"\x6c\x1b\x01" + rows.tobytes())
        (folder / f"{site}.bim").write_text("".join(f"1 v{j} 0 {j + 1} C A\n" for j in range(dim)))
        (folder / f"{site}.fam").write_text("".join(f"0 {site}{i} 0 0 0\n" for i in range(200)))
    mean = calls.mean(axis=0)
    return [folder / f"{site}.bed" for site in SITES], calls / np.sqrt(mean * (1 - mean / 2))


class Rig:
    """One coordinator and three sites in `folder`. With `named`, each point kills once."""

    def __init__(self, folder: Path, named: bool) -> None:
        self.folder, self.named, self.children = folder, named, {}
        (folder / "points").mkdir()
        self.port = free_port()
        initialize(folder / "state", ["127.0.0.1"], self.port)
        with State(folder / "state") as state:
            for site in SITES:
                state.invite(site, timedelta(hours=1)).save(folder / f"{site}.invite")

    def start(self, role: str, work: Job) -> None:
        pid = os.fork()
        if pid:
            self.children[pid] = role, work
            return
        status = 1
        try:
            work()
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)

    def run(self, jobs: dict[str, Job], victim: Victim = lambda: None) -> None:
        """Restart whoever is killed, until the jobs are done."""
        for role, work in jobs.items():
            self.start(role, work)
        left, limit = set(jobs), time.monotonic() + SECONDS_PER_STUDY
        while left:
            assert time.monotonic() < limit, f"{sorted(left)} did not finish"
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                if chosen := victim():
                    os.kill(chosen, signal.SIGKILL)
                time.sleep(0.005)
                continue
            role, work = self.children.pop(pid)
            if os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGKILL:
                self.log("killed", role)
                self.start(role, work)
            else:
                assert status == 0, f"{role} failed"
                left.remove(role)

    def close(self) -> None:
        for pid in self.children:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)

    def log(self, *event: object) -> None:
        with (self.folder / "events").open("a") as file:
            file.write(json.dumps(event) + "\n")

    def events(self) -> list[list[Any]]:
        return [json.loads(line) for line in (self.folder / "events").read_text().splitlines()]

    def kills(self) -> int:
        return sum(event[0] == "killed" for event in self.events())

    def arm(self, side: str, writes: dict[tuple[type, str], Callable[..., str]]) -> None:
        """Die before and after the commit of each method in `writes`, which names its round."""
        current, original = threading.local(), database.Database.transaction

        def reach(moment: str) -> None:
            if self.named and (write := getattr(current, "write", None)):
                try:
                    (self.folder / "points" / f"{side} {write} {moment}").touch(exist_ok=False)
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

        @contextmanager
        def transaction(store: database.Database) -> Iterator[None]:
            with original(store):
                yield
                reach("before")
            reach("after")

        def labelled(method: Callable[..., Any], kind_of: Callable[..., str]) -> Callable[..., Any]:
            def call(*arguments: Any, **options: Any) -> Any:
                current.write = f"{method.__name__} {kind_of(*arguments)}".strip()
                try:
                    return method(*arguments, **options)
                finally:
                    current.write = None

            return call

        database.Database.transaction = transaction
        for (owner, name), kind_of in writes.items():
            setattr(owner, name, labelled(getattr(owner, name), kind_of))

    def coordinator(self) -> None:
        def kind(store: StudyStore, study: str, number: int, *_: object) -> str:
            return store.question(study, number)[0]

        self.arm(
            "coordinator",
            {
                (StudyStore, "create"): lambda *_: "",
                (StudyStore, "ask"): lambda _store, _study, _number, kind, _question: kind,
                (StudyStore, "keep_answer"): kind,
                (StudyStore, "keep_total"): kind,
                (StudyStore, "finish"): lambda *_: "",
            },
        )
        with State(self.folder / "state") as state:
            serve_until_signal(state, f"127.0.0.1:{self.port}", Upkeep(), lambda _: None)

    def _retrying(self, attempt: Job) -> None:
        retry.retry_until(attempt, time.time() + 60, fedpca.site.progress.Progress())

    def enroll(self) -> None:
        for site in SITES:
            invite = self.folder / f"{site}.invite"
            self._retrying(lambda i=invite, s=site: Site.enroll(i, self.folder / s))

    def create(self, study: str, options: dict[str, Any]) -> None:
        def attempt() -> None:
            try:
                Site(self.folder / "a").create(study, SITES, k=2, **options)
            except InputError as error:
                # The reply to an earlier attempt was lost.
                assert "taken" in error.cause

        self._retrying(attempt)

    def join(self, site: str, study: str, part: Array) -> None:
        self.arm(
            "site",
            {
                (Journal, "begin"): lambda *_: "",
                (Journal, "pin"): lambda *_: "",
                (Journal, "record"): lambda _journal, _plan, question, *_: question.kind,
                (Journal, "end"): lambda *_: "",
            },
        )
        next_step, answer = Connection.next_step, Connection.answer

        def watched_step(*arguments: Any) -> object:
            step = next_step(*arguments)
            self.log("asked", study, site, getattr(step, "round", 0))
            return step

        def watched_answer(link: Connection, plan: Plan, number: int, parcel: Parcel) -> None:
            self.log("sent", study, site, number, parcel.header.digest.hex())
            answer(link, plan, number, parcel)
            self.log("acknowledged", study, site, number)

        Connection.next_step, Connection.answer = watched_step, watched_answer
        result = Site(self.folder / site).join(
            study, part, consent=True, wait=60, max_columns=10**6
        )
        np.save(self.folder / f"{study}-{site}.npy", result.components)

    def data(self, kind: str) -> tuple[list[Any], Array]:
        """Each site's part, and the pooled rows."""
        dim = STUDIES[kind][0]
        if kind == "genotypes":
            return make_cohorts(self.folder, dim)
        return make_parts(dim), np.vstack(make_parts(dim))

    def undisturbed(self, kind: str) -> None:
        result = fedpca.simulate(self.data(kind)[0], k=2, max_columns=10**6, **STUDIES[kind][1])
        used = [int(name.removeprefix("v")) for name in result.model.features]
        np.save(self.folder / f"{kind}-used.npy", used)
        np.save(self.folder / f"{kind}.npy", result.components)

    def study(self, study: str, kind: str, victim: Victim = lambda: None) -> None:
        options, (data, pooled) = STUDIES[kind][1], self.data(kind)
        if not (self.folder / f"{kind}.npy").exists():
            self.run({"undisturbed": lambda: self.undisturbed(kind)})
        self.run({"create": lambda: self.create(study, options)})
        parts = dict(zip(SITES, data, strict=True))
        self.run({s: lambda s=s: self.join(s, study, parts[s]) for s in SITES}, victim)
        expected = np.load(self.folder / f"{kind}.npy")
        for site in SITES:
            found = np.load(self.folder / f"{study}-{site}.npy")
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)
        pooled = pooled[:, np.load(self.folder / f"{kind}-used.npy")]
        axes = np.linalg.svd(pooled - pooled.mean(axis=0), full_matrices=False)[2][:2].T
        assert np.linalg.norm(expected - axes @ (axes.T @ expected), 2) < 0.05

    def audit(self) -> None:
        """Check the record of all studies. A mask belongs to one study, site and round."""
        acknowledged, digests = set(), defaultdict(set)
        for what, *about in self.events():
            key = tuple(about[:3])
            assert what != "asked" or key not in acknowledged, f"the upload {key} was lost"
            if what == "acknowledged":
                acknowledged.add(key)
            elif what == "sent":
                digests[key].add(about[3])
        assert all(len(sent) == 1 for sent in digests.values()), "one mask covered two answers"
        for site in SITES:
            for entry in Site(self.folder / site).audit():
                assert digests.pop((entry.study, site, entry.round)) == {entry.digest}
            assert not any((self.folder / site / "journal.parcels").iterdir())
        assert not digests, "an answer left a site without an entry in its audit log"
        with closing(State(self.folder / "state").database) as store:
            assert {name for (name,) in store.query("SELECT name FROM parcels")} == {"result"}
            files = {
                file for (file,) in store.query("SELECT file FROM parcels WHERE file NOT NULL")
            }
            assert {path.name for path in store.folder.iterdir()} == files


def kill_at_random(rig: Rig, kills: int, seed: int) -> int:
    """Each kill comes a random moment after some party has got on, so that it hits real work."""
    rng, events = random.Random(seed), rig.folder / "events"
    events.touch()
    done, seen, due = 0, 0, None

    def victim() -> int | None:
        nonlocal done, seen, due
        if due is None and done < kills and events.stat().st_size > seen + 150:
            due = time.monotonic() + rng.uniform(0, 0.05)
        if due is None or time.monotonic() < due:
            return None
        seen, due = events.stat().st_size, None
        by_role = {role: pid for pid, (role, _) in rig.children.items()}
        return by_role.get(rng.choice(("coordinator", "coordinator", *SITES)))

    for number, kind in enumerate(cycle(STUDIES)):
        rig.study(f"{kind}-{number}", kind, victim)
        done = rig.kills()
        if done >= kills:
            return number + 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("--named", action="store_true")
    choice.add_argument("--random", type=int, metavar="KILLS")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    # Small parcels must meet both ways of being stored, and pauses need not be polite.
    drafts.INLINE_BYTES, retry._LONGEST_PAUSE_SECONDS = 4096, 0.1
    # The seed of a simulation, so that both start the solver at the same place.
    keyring.derive = lambda *_: bytes(32)
    connection._LONGEST_REDIAL_MS = 100
    open_dataset(make_parts(40)[0], ReadOptions())
    with (
        tempfile.TemporaryDirectory() as name,
        closing(Rig(Path(name), arguments.named)) as rig,
    ):
        rig.start("coordinator", rig.coordinator)
        rig.run({"enroll": rig.enroll})
        if arguments.named:
            for kind in STUDIES:
                rig.study(kind, kind)
            studies = len(STUDIES)
        else:
            studies = kill_at_random(rig, arguments.random, arguments.seed)
        points = sorted(path.name for path in Path(name, "points").iterdir())
        rig.audit()
        print(json.dumps({"studies": studies, "kills": rig.kills(), "points": points}))


if __name__ == "__main__":
    main()
