"""The round engine: it drives each open study's algorithm, and makes every step durable.

One task runs each study. For each round that the algorithm yields, the task stores the question,
publishes it, waits for the whole roster, sums masked answers, and sends the reply back in. After
a restart the algorithm runs again from the top, and rounds that are stored are not asked again.
Waiting sites are woken by an event. NumPy and SQLite work stays off the event loop.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count

from fedpca_common.arrays import Arrays
from fedpca_common.errors import DeadlineError, FedPCAError, StudyFailedError
from fedpca_common.protocol.plan import Plan
from fedpca_common.threads import one_blas_thread, thread_count
from fedpca_common.transport.parcel import Parcel, layout_of
from fedpca_server.engine.store import StudyStore
from fedpca_server.steps.runner import run_study
from fedpca_server.steps.study import Reply, Request, Rounds, sum_answers

_log = logging.getLogger(__name__)

_DISK_RETRY_SECONDS = 5.0
# Longer than any pause between a site's attempts.
_SITE_RETRY_SECONDS = 120.0


def _bare(error: OSError) -> OSError:
    """Without the traceback, which holds the round's arrays."""
    return OSError(error.errno, error.strerror or str(error))


def _disk_deadline(error: OSError) -> DeadlineError:
    return DeadlineError(
        f"The deadline passed while the coordinator could not use its disk: {error.strerror}.",
        "Have its operator mend that, then create the study again.",
    )


@dataclass
class OpenRound:
    """A published question, and the sites that still owe an answer."""

    number: int
    request: Request
    question: Parcel
    awaited: set[str]
    complete: asyncio.Event = field(default_factory=asyncio.Event)
    #: When and why the disk did not take a site's last upload.
    turned_away: dict[str, tuple[float, OSError]] = field(default_factory=dict)

    @property
    def disk_fault(self) -> OSError | None:
        """A site that has stopped trying is missing for a reason of its own."""
        since = time.monotonic() - _SITE_RETRY_SECONDS
        return next((why for when, why in list(self.turned_away.values()) if when > since), None)

    @contextmanager
    def storing(self, site: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.turned_away[site] = time.monotonic(), _bare(error)
            raise
        self.turned_away.pop(site, None)

    def strike(self, *sites: str) -> None:
        self.awaited.difference_update(sites)
        if not self.awaited:
            self.complete.set()


class Run:
    """One open study. `changed` fires when it publishes a round or ends."""

    task: asyncio.Task[None]

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.open: OpenRound | None = None
        self.changed = asyncio.Event()

    def publish(self, round_: OpenRound | None) -> None:
        self.open = round_
        self.changed.set()
        self.changed = asyncio.Event()


class Engine:
    def __init__(
        self, store: StudyStore, algorithm: Callable[[Plan], Rounds[Arrays]] = run_study
    ) -> None:
        self.store = store
        #: By the plan's uid, since a name can pass to another study.
        self.runs: dict[str, Run] = {}
        self.rounds_closed = 0
        #: What keeps an open study from going on, or even from being ended.
        self._faults: dict[str, OSError | FedPCAError] = {}
        self._algorithm = algorithm
        # Its own threads, so that a long computation never delays a call's look-ups.
        self._computers = ThreadPoolExecutor(max(2, thread_count()), "fedpca-engine")

    async def start(self) -> None:
        for status in await asyncio.to_thread(self.store.open_studies):
            self._launch(status.plan)

    async def stop(self) -> None:
        tasks = [run.task for run in self.runs.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.to_thread(self._computers.shutdown, cancel_futures=True)

    async def create(self, plan: Plan, creator: str, replaces: str = "") -> None:
        await asyncio.to_thread(self.store.create, plan, creator, replaces)
        if replaces in self.runs and not self.store.is_open(replaces):
            self.runs[replaces].task.cancel()
        if plan.uid not in self.runs and self.store.is_open(plan.uid):
            _log.info("study created", extra={"study": plan.name, "site": creator})
            self._launch(plan)

    async def fail(self, uid: str, error: FedPCAError) -> None:
        await asyncio.to_thread(self.store.fail, uid, error)
        self._faults.pop(uid, None)
        if run := self.runs.get(uid):
            run.task.cancel()

    def check(self, uid: str) -> None:
        """Raise what holds up an open study here, so that its sites do not wait unawares."""
        if fault := self._fault(uid):
            raise type(fault)(*fault.args)

    def waiting_for_disk(self) -> int:
        """How many studies have a question, a sum or an upload that the disk did not take."""
        return sum(isinstance(self._fault(uid), OSError) for uid in list(self.runs))

    def _fault(self, uid: str) -> OSError | FedPCAError | None:
        run = self.runs.get(uid)
        round_ = run.open if run else None
        return self._faults.get(uid) or (round_.disk_fault if round_ else None)

    def drop_ended(self) -> None:
        """Stop the runs of studies that an admin command has ended from another process."""
        still_open = self.store.open_uids()
        for uid, run in self.runs.items():
            if uid not in still_open and run.open and run.open.awaited:
                _log.info("study ended by the operator", extra={"study": run.plan.name})
                run.task.cancel()

    def _launch(self, plan: Plan) -> None:
        run = self.runs[plan.uid] = Run(plan)

        def retire(_: object) -> None:
            del self.runs[plan.uid]
            run.publish(None)

        run.task = asyncio.create_task(self._supervise(run))
        run.task.add_done_callback(retire)

    async def _supervise(self, run: Run) -> None:
        """A disk fault is waited out until the deadline, as what was acknowledged is stored."""
        uid, about = run.plan.uid, {"study": run.plan.name}
        while True:
            try:
                fault = self._faults.get(uid)
                if isinstance(fault, OSError) and time.time() >= run.plan.deadline:
                    await asyncio.to_thread(self.store.fail, uid, _disk_deadline(fault))
                    _log.error("study failed", extra={**about, "reason": fault.strerror})
                else:
                    await self._conclude(run)
                self._faults.pop(uid, None)
                return
            except OSError as error:
                self._faults[uid] = _bare(error)
                _log.error("study waits for the disk", extra={**about, "reason": error.strerror})
            except Exception:
                _log.exception("internal error", extra=about)
                self._faults[uid] = StudyFailedError(
                    "The coordinator met an internal error in this study.",
                    "Ask its operator for the log.",
                )
                return
            run.publish(None)
            left = run.plan.deadline - time.time()
            await asyncio.sleep(left if 0 < left < _DISK_RETRY_SECONDS else _DISK_RETRY_SECONDS)

    async def _conclude(self, run: Run) -> None:
        about = {"study": run.plan.name}
        try:
            if self.store.is_open(run.plan.uid):
                await self._drive(run)
                _log.info("study done", extra=about)
            return
        except OSError:
            raise
        except FedPCAError as error:
            failure = error
        except Exception:
            _log.exception("internal error", extra=about)
            failure = StudyFailedError(
                "The coordinator could not combine the answers.", "Ask its operator for the log."
            )
        await asyncio.to_thread(self.store.fail, run.plan.uid, failure)
        # The cause may name features, so it goes to the members alone.
        _log.info("study failed", extra={**about, "reason": type(failure).__name__})

    async def _drive(self, run: Run) -> None:
        loop, steps = asyncio.get_running_loop(), self._algorithm(run.plan)
        last: OpenRound | None = None
        for number in count(1):
            last = await loop.run_in_executor(
                self._computers, self._advance, run.plan, steps, last, number
            )
            if last is None:
                return
            if last.awaited:
                self._faults.pop(run.plan.uid, None)
                run.publish(last)
                about = {"study": run.plan.name, "round": number, "kind": last.request.kind}
                _log.info("round opened", extra=about)
                try:
                    await self._collect(run.plan, last)
                except DeadlineError as error:
                    await loop.run_in_executor(
                        self._computers, self._salvage, run.plan, steps, error
                    )
                    return
                self.rounds_closed += 1

    async def _collect(self, plan: Plan, round_: OpenRound) -> None:
        try:
            async with asyncio.timeout(plan.deadline - time.time()):
                await round_.complete.wait()
        except TimeoutError:
            if fault := round_.disk_fault:
                raise _disk_deadline(fault) from None
            raise DeadlineError(
                f"The deadline passed with no answer to round {round_.number} from "
                f"{', '.join(sorted(round_.awaited))}.",
                "Create the study again, with a longer --deadline or without those sites.",
            ) from None

    @one_blas_thread
    def _advance(
        self, plan: Plan, steps: Rounds[Arrays], last: OpenRound | None, number: int
    ) -> OpenRound | None:
        """Feed in the last round's reply, and store the next question or the result."""
        try:
            round_ = steps.send(self._reply(plan, last)) if last else next(steps)
        except StopIteration as done:
            self.store.finish(plan.uid, done.value)
            return None
        stored = self.store.question(plan.uid, number)
        if stored is None:
            question = self.store.ask(plan.uid, number, round_.kind, round_.question)
            return OpenRound(number, round_, question, set(plan.sites))
        kind, question = stored
        if (kind, question.header.layout) != (round_.kind, layout_of(round_.question)):
            raise StudyFailedError(
                f"After a restart, the coordinator cannot retrace round {number}.",
                "Create the study again.",
            )
        awaited = set(plan.sites) - self.store.answered(plan.uid, number)
        return OpenRound(number, round_, question, awaited)

    def _salvage(self, plan: Plan, steps: Rounds[Arrays], error: DeadlineError) -> None:
        """A step that has an estimate ends the study with it. Any other lets the error pass."""
        try:
            steps.throw(error)
        except StopIteration as done:
            return self.store.finish(plan.uid, done.value)
        raise error

    def _reply(self, plan: Plan, closed: OpenRound) -> Reply:
        number = closed.number

        def answer_of(site: str) -> Arrays:
            return self.store.answer(plan.uid, number, site).arrays()

        if not closed.request.masked:
            return Reply(closed.question.arrays(), {}, answer_of)
        total = self.store.total(plan.uid, number)
        if total is None:
            total = self.store.keep_total(plan.uid, number, sum_answers(map(answer_of, plan.sites)))
        return Reply(closed.question.arrays(), total.arrays(), answer_of)
