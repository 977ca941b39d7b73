"""What the report adds to a run.

The CLI rows time `simulate` on three CSV files, beside the same command with --no-report. The API
rows time the report alone, imports included, on a finished study with ID and label columns, beside
matplotlib saving only the score plot as a PNG file. The last rows time scores.csv beside pandas.
"""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Row, cached, call, command, timed

K = 10
ROWS = {"small": 3_000, "usual": 100_000, "tenfold": 1_000_000}
FEATURES = 20

_QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
_ACTIONS = """async () => {
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const median = async (act) => {
    const times = [];
    for (let n = 2; n < 7; n++) {
      const start = performance.now();
      act(n);
      await frame();
      times.push(Math.round(performance.now() - start));
    }
    return times.sort((a, b) => a - b)[2];
  };
  await frame();
  const opened = Math.round(performance.now());
  const [menu, find] = ["across", "find"].map((id) => document.getElementById(id));
  const plot = document.querySelector("#plot svg");
  plot.scrollIntoView();
  return [
    opened,
    await median((n) => { menu.value = n; menu.onchange(); }),
    await median((n) => plot.onpointermove({ clientX: 500 + 9 * n, clientY: 250 })),
    await median((n) => { find.value = `p${n}345`; find.oninput(); }),
  ];
}"""


def _rows(n: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(n, FEATURES)) * np.arange(1, FEATURES + 1)


def _labels(n: int) -> Any:
    import polars as pl

    number = pl.int_range(n)
    return pl.select(id=pl.format("p{}", number), ward=pl.format("ward {}", number % 7))


def _write_sites(folder: Path, n: int) -> None:
    import polars as pl

    table = _labels(n).hstack(pl.from_numpy(_rows(n)))
    for site, part in zip("abc", table.iter_slices(-(-n // 3)), strict=True):
        part.write_csv(folder / f"{site}.csv", float_precision=4)


def report(n: int) -> int:
    import fedpca

    study = fedpca.simulate(np.array_split(_rows(n), 3), k=K)
    sites = {name: replace(r, labels=_labels(len(r.scores))) for name, r in study.sites.items()}
    with tempfile.TemporaryDirectory() as folder:
        with timed():
            from fedpca.output.report.study import write_report

            write_report(Path(folder), study.model, study.summary, sites, "ward")
        return Path(folder, "report.html").stat().st_size


def in_browser(page: Path) -> str:
    """Milliseconds in Chromium with no GPU, up to the frame that shows each thing."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        return "no Chromium"
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=program, args=_QUIET).new_page()
        tab.goto(page.as_uri())
        opened, axis, hover, search = tab.evaluate(_ACTIONS)
    return f"opens in {opened} ms; axis {axis} ms, hover {hover} ms, search {search} ms"


def matplotlib(n: int) -> None:
    scores = _rows(n)
    with tempfile.TemporaryDirectory() as folder, timed():
        from matplotlib.figure import Figure

        figure = Figure()
        axes = figure.subplots()
        for ward in range(7):
            axes.plot(*scores[ward::7, :2].T, ".", markersize=2)
        figure.savefig(Path(folder, "scores.png"))


def scores(n: int) -> None:
    from fedpca.output.files import write_scores

    values, labels = _rows(n)[:, :K].copy(), _labels(n)
    with tempfile.TemporaryDirectory() as folder, timed():
        write_scores(Path(folder, "scores.csv"), values, labels)


def pandas(n: int) -> None:
    import pandas as pd

    table = pd.DataFrame(_labels(n).to_dict(as_series=False)).join(pd.DataFrame(_rows(n)[:, :K]))
    with tempfile.TemporaryDirectory() as folder, timed():
        table.to_csv(Path(folder, "scores.csv"), index=False)


def run(size: str) -> Iterator[Row]:
    n = ROWS[size]
    folder = cached(f"report-{n}", lambda folder: _write_sites(folder, n))
    with tempfile.TemporaryDirectory() as out:
        simulate = [
            "fedpca",
            "simulate",
            *sorted(folder.glob("*.csv")),
            "--out",
            out,
            "--overwrite",
        ]
        # The difference is smaller than the host's drift, so the two take turns.
        turns = [
            [
                command(*simulate, *flags, repeats=1)
                for flags in (["--no-report"], ["--color-by", "ward"])
            ]
            for _ in range(3 if size == "tenfold" else 7)
        ]
        bare, whole = (min(runs, key=lambda run: run.seconds) for runs in zip(*turns, strict=True))
        browsing = in_browser(Path(out, "report.html"))
    added = f"adds {whole.seconds - bare.seconds:.2f} s"
    yield Row(f"{n:,} × {FEATURES}, whole run", "CLI", whole, "--no-report", bare, added)
    mine = call(report, n)
    page = f"a page of {mine.value / 1e6:.1f} MB; {browsing}"
    yield Row(f"{n:,} rows, report", "API", mine, "matplotlib, one plot", call(matplotlib, n), page)
    yield Row(f"{n:,} rows, scores.csv", "API", call(scores, n), "pandas", call(pandas, n))
