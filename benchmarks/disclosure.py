"""Tries to rebuild people from all that the parties of a default study receive.

    python -m benchmarks.disclosure

The attacker is the coordinator together with the first site: it has every question, every sum, the
secret rotation and that site's own genotypes. Either alone has less. Two methods are tried, and the
better counts. One knows nobody: it looks for genotypes in the span of what it saw. The other is
told each genome, and only projects it on that span, which no linear method can beat.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import ROOT

sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "tests" / "genotypes")]


def trial(n: int, k: int, duplicates: int, variants: int, **options: object) -> str:
    from filesets import generate, write_sites

    from fedpca import RefusedError
    from support.memory import MemoryStudy
    from support.rebuilding import genomes_rebuilt

    pooled = generate(n, variants, groups=4, fst=0.05, missing=0, seed=n + k)
    parts = [list(range(start, n, 3)) for start in range(3)]
    parts[2] += parts[1][:duplicates]
    cohorts = [pooled.people(part) for part in parts]
    with tempfile.TemporaryDirectory() as folder:
        study = MemoryStudy(write_sites(Path(folder), cohorts), k=k, **options)
        try:
            summary = study.run()[0].summary
            outcome = f"{summary['k']} | {summary.get('stopped', '')}"
        except RefusedError as error:
            outcome = f"0 | {'budget' if 'budget' in error.cause else 'watch'}"
        shares = genomes_rebuilt(study, cohorts)
    return f"{study.columns} | {outcome} | {shares.max():.0%} | {np.sum(shares >= 0.95)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--people", type=int, nargs="+", default=[30, 60, 150, 300, 1000])
    parser.add_argument("-k", type=int, nargs="+", default=[2, 10, 100])
    parser.add_argument("--variants", type=int, default=20_000)
    arguments = parser.parse_args()
    print("| people | K | duplicates across sites | columns | components | stopped by ", end="")
    print("| most calls of one person | people rebuilt |\n" + "|---" * 8 + "|")
    for n in arguments.people:
        for k in arguments.k:
            for duplicates in (0, 1, n // 10):
                found = trial(n, k, duplicates, arguments.variants)
                print(f"| {n} | {k} | {duplicates} | {found} |", flush=True)


if __name__ == "__main__":
    main()
