"""Runs benchmark cases and prints one Markdown table for each."""

import argparse
import importlib
import pkgutil

from benchmarks import cases
from benchmarks.harness import SIZES, Measure, Row, hold_to_avx2

COLUMNS = ("input", "through", "fedpca", "peer", "speed-up", "accuracy", "rounds", "sent")


def _cost(measure: Measure) -> str:
    seconds = measure.seconds
    time = f"{seconds * 1e3:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"
    return f"{time}, {measure.peak_bytes / 1e6:,.0f} MB"


def _line(row: Row) -> str:
    cells = (
        row.case,
        row.through,
        _cost(row.ours),
        f"{row.peer_name}: {_cost(row.peer)}" if row.peer else "",
        f"{row.peer.seconds / row.ours.seconds:.2f}x" if row.peer else "",
        row.accuracy,
        "" if row.rounds is None else str(row.rounds),
        "" if row.bytes_sent is None else f"{row.bytes_sent / 1e6:,.2f} MB",
    )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(cases.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("case", nargs="*", default=names, help=f"of {', '.join(names)}")
    parser.add_argument("--size", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--avx2", action="store_true", help="hold kernels and BLAS to AVX2")
    arguments = parser.parse_args()
    if arguments.avx2:
        hold_to_avx2()
    print("Each side has its time and peak memory. docs/benchmarks.md explains the other columns.")
    for name in arguments.case:
        print(f"\n### {name}\n\n| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
        for size in arguments.size:
            for row in importlib.import_module(f"benchmarks.cases.{name}").run(size):
                print(_line(row), flush=True)


if __name__ == "__main__":
    main()
