"""One masked round of three sites, beside the same bytes over bare gRPC with mutual TLS.

On both sides the server and each site are processes of their own, and the median round counts.
Ours is the whole path of a deployment but for the product itself: the question is stored and sent,
and each answer is encoded, masked, journalled, uploaded, checked, synced to disk and summed. The
memory is the coordinator's.
"""

import multiprocessing
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import grpc
import numpy as np

from benchmarks.deployment import deployment
from benchmarks.harness import Measure, Row, call
from fedpca import Site, StudyFailedError
from fedpca_common.crypto.packing import Packing
from fedpca_common.steps.products import PRODUCT
from fedpca_common.transport.parcel import CHUNK_BYTES

#: Rows, columns and rounds.
SHAPES = {"small": (1_000, 10, 60), "usual": (200_000, 20, 9), "tenfold": (2_000_000, 20, 3)}
SITES = 3

_SPAWN = multiprocessing.get_context("spawn")


def install(rows: int, columns: int, count: int) -> None:
    """Have the coordinator time its rounds, and report the median as the study's failure."""
    from fedpca_server.steps.products import solve

    def timed_rounds(study):
        block = np.random.default_rng(0).integers(-127, 128, (rows, columns), np.int8)
        packing, seconds = Packing(1.0, 1), []
        question = {"block": block, "single": np.uint8(1), "overlaps": np.zeros((0, 0))}
        for _ in range(count):
            start = time.perf_counter()
            reply = yield from study.ask(PRODUCT, question | packing.question(), m=block.size)
            total = packing.unpack(reply.total, block.shape, np.float64)
            seconds.append(time.perf_counter() - start)
        assert np.array_equal(total[::7], SITES * block[::7].astype(float))
        raise StudyFailedError(str(statistics.median(seconds)))

    solve.run = timed_rounds


def _echo(home) -> None:
    from fedpca.site import exchange
    from fedpca.steps.products import solve
    from fedpca.steps.study import answer, words

    def echo(_):
        while True:
            yield from answer(
                PRODUCT,
                lambda asked: {
                    **Packing.of(asked).pack(asked["block"].astype("f4")),
                    "stop": words(0),
                },
            )

    solve.run = echo
    # The question is far larger than the site's token data would allow.
    exchange.size_check = lambda *_: lambda _: None
    with suppress(StudyFailedError):
        Site(home).join("timed", np.random.default_rng().random((60, 3)), consent=True)


def ours(shape: tuple[int, int, int]) -> Measure:
    with deployment(SITES, f"from {__name__} import install; install{shape}") as running:
        running.sites[0].create("timed", running.names, k=1, method="exact")
        with _SPAWN.Pool(SITES) as pool:
            pool.map(_echo, [site.home.folder for site in running.sites], 1)
        return Measure(float(running.sites[0].status("timed").detail), running.memory())


def _chunks(payload: bytes) -> Iterator[bytes]:
    return (payload[at : at + CHUNK_BYTES] for at in range(0, len(payload), CHUNK_BYTES))


def _bare_site(home, port: int, count: int, barrier) -> None:
    from fedpca.site.connection import open_channel

    with open_channel(replace(Site(home).credentials, address=f"127.0.0.1:{port}")) as channel:
        for _ in range(count):
            barrier.wait()
            payload = b"".join(channel.unary_stream("/B/Down")(b""))
            channel.stream_unary("/B/Up")(_chunks(payload * 8))
        barrier.wait()


def bare_grpc(shape: tuple[int, int, int]) -> float:
    from fedpca_server.services.tls import fixed_credentials
    from fedpca_server.state import Settings

    payload, count = np.ones(shape[:2], np.int8).tobytes(), shape[2]
    handlers = {
        "Down": grpc.unary_stream_rpc_method_handler(lambda *_: _chunks(payload)),
        "Up": grpc.stream_unary_rpc_method_handler(lambda sent, _: b"%d" % sum(map(len, sent))),
    }
    server = grpc.server(
        ThreadPoolExecutor(8), [grpc.method_handlers_generic_handler("B", handlers)]
    )
    # The deployment only lends its certificates.
    with deployment(SITES) as running:
        homes = [site.home.folder for site in running.sites]
        settings = Settings.load(homes[0].parent / "state")
        port = server.add_secure_port("127.0.0.1:0", fixed_credentials(settings))
        server.start()
        barrier, times = _SPAWN.Barrier(SITES + 1), []
        for home in homes:
            _SPAWN.Process(target=_bare_site, args=(home, port, count, barrier)).start()
        for _ in range(count + 1):
            barrier.wait(120)
            times.append(time.perf_counter())
    server.stop(1).wait()
    return float(np.median(np.diff(times)))


def run(size: str) -> Iterator[Row]:
    shape = SHAPES[size]
    mine, bare = call(ours, shape, repeats=1), call(bare_grpc, shape, repeats=1)
    yield Row(
        f"{shape[0]:,} × {shape[1]}, three sites",
        "API",
        mine.value,
        "bare gRPC, unmasked",
        Measure(bare.value, bare.peak_bytes),
        rounds=1,
        bytes_sent=SITES * shape[0] * shape[1] * 8,
    )
