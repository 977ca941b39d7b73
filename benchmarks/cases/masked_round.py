"""One masked round of three sites, beside the same bytes over bare gRPC with mutual TLS.

Ours is the whole path of a deployment but for the product itself: the question is stored and sent,
and each answer is encoded, masked, journalled, uploaded, checked, synced to disk and summed.
"""

import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import numpy as np

from benchmarks.harness import Measure, Row, call, timed

SHAPES = {"small": (1_000, 10), "usual": (200_000, 20), "tenfold": (2_000_000, 20)}
SITES = ("a", "b", "c")
ROUNDS = 8


def ours(shape: tuple[int, int]) -> float:
    import asyncio
    from dataclasses import replace

    from fedpca import Site
    from fedpca.embedded import _event_loop
    from fedpca.protocol.methods import Methods
    from fedpca.site import participant
    from fedpca_common import fixedpoint, rounds
    from fedpca_common.errors import StudyFailedError
    from fedpca_common.parcel import Spec
    from fedpca_server.algorithms import study
    from fedpca_server.daemon import serving
    from fedpca_server.state import State, initialize

    block = np.random.default_rng(0).uniform(-0.3, 0.3, shape)
    seconds = []

    def coordinator(asker, pool):
        for _ in range(ROUNDS):
            start = time.perf_counter()
            layout = {"product": Spec("u8", shape)}
            reply = yield from asker.masked_sum(rounds.PRODUCT, layout, {"block": block})
            total = fixedpoint.decode(reply.total["product"])
            seconds.append(time.perf_counter() - start)
        np.testing.assert_allclose(total, 3 * block, atol=1e-15)
        raise StudyFailedError("The rounds are timed.")

    def site_script(_):
        while True:
            yield {rounds.PRODUCT: lambda asked: {"product": fixedpoint.encode(asked["block"])}}

    study.pooled, Methods.script = coordinator, site_script
    # The question is far larger than the sites' token data would allow.
    participant.size_check = lambda *_: lambda _: None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        initialize(folder, ["127.0.0.1"], 1)
        state = State(folder)
        daemon = serving(state, "127.0.0.1:0")
        port = asyncio.run_coroutine_threadsafe(daemon.__aenter__(), _event_loop()).result()
        state.settings = replace(state.settings, port=port)
        for site in SITES:
            state.invite(site, timedelta(hours=1)).save(folder / "invite")
            Site.enroll(folder / "invite", folder / site)
        Site(folder / "a").create("timed", SITES, k=1, method="exact")
        with ThreadPoolExecutor(len(SITES)) as pool:
            for site in SITES:
                pool.submit(Site(folder / site).join, "timed", block[:20], consent=True)
        stop = daemon.__aexit__(None, None, None)
        asyncio.run_coroutine_threadsafe(stop, _event_loop()).result()
    return min(seconds)


def bare_grpc(shape: tuple[int, int]) -> None:
    import grpc

    from fedpca.site.connection import open_channel
    from fedpca_common import certificates
    from fedpca_common.credentials import Credentials
    from fedpca_common.parcel import CHUNK_BYTES
    from fedpca_server.authority import Authority
    from fedpca_server.state import Settings
    from fedpca_server.tls import fixed_credentials

    payload = np.zeros(shape).tobytes()

    def chunks(*_):
        return (payload[at : at + CHUNK_BYTES] for at in range(0, len(payload), CHUNK_BYTES))

    authority, key = Authority.create(), certificates.new_key()
    handlers = {
        "Down": grpc.unary_stream_rpc_method_handler(chunks),
        "Up": grpc.stream_unary_rpc_method_handler(lambda sent, _: b"%d" % sum(map(len, sent))),
    }
    server = grpc.server(
        ThreadPoolExecutor(8), [grpc.method_handlers_generic_handler("B", handlers)]
    )
    settings = Settings(("127.0.0.1",), 0, authority, key)
    port = server.add_secure_port("127.0.0.1:0", fixed_credentials(settings))
    server.start()
    certificate = authority.issue("a", certificates.SITE, key.public_key())
    credentials = Credentials(f"127.0.0.1:{port}", authority.certificate, certificate, key)
    channels = [open_channel(credentials) for _ in SITES]

    def exchange(channel):
        b"".join(channel.unary_stream("/B/Down")(b""))
        channel.stream_unary("/B/Up")(chunks())

    with ThreadPoolExecutor(len(SITES)) as pool:
        for _ in range(ROUNDS):
            with timed():
                list(pool.map(exchange, channels))
    server.stop(None).wait()


def run(size: str) -> Iterator[Row]:
    shape = SHAPES[size]
    mine = call(ours, shape, repeats=1)
    yield Row(
        f"{shape[0]:,} × {shape[1]}, three sites",
        "API",
        Measure(mine.value, mine.peak_bytes),
        "bare gRPC, unmasked",
        call(bare_grpc, shape, repeats=1),
        rounds=1,
        bytes_sent=len(SITES) * shape[0] * shape[1] * 8,
    )
