"""Which features make up each component."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fedpca.model.components import component_names
from fedpca.model.model import Model
from fedpca.output.report import charts
from fedpca.output.report.axes import Axis, PlotArea
from fedpca.output.report.colors import BLUE, PALE_BLUE
from fedpca.output.report.markup import FAINT, NARROW, label, stroke, svg, text_width
from fedpca.output.report.names import shortened
from fedpca_common.arrays import Array

_TOP = 12
_BINS = 400
_LONGEST_NAME = 46
_WIDE, _NARROW = PlotArea(70, 32, 800, 130), PlotArea(64, 48, NARROW - 72, 110)


def has_genome(model: Model) -> bool:
    return "chromosome" in model.extras and bool(np.any(model.extras.get("position", 0)))


def largest(model: Model) -> Iterator[tuple[str]]:
    """For each component, a chart of its largest loadings."""
    tops = [leading(np.abs(loadings), _TOP) for loadings in model.components.T]
    short = shortened((model.features[at] for top in tops for at in top), _LONGEST_NAME)
    for column, (name, top) in enumerate(zip(component_names(len(tops)), tops, strict=True)):
        names = [(model.features[at], short[model.features[at]]) for at in top]
        yield (charts.named_bars(name, "Loading", names, model.components[top, column]),)


def leading(sizes: Array, most: int) -> Array:
    """Where the largest are, in falling order."""
    top = np.argpartition(-sizes, min(most, len(sizes)) - 1)[:most]
    return top[np.argsort(-sizes[top])]


def along_genome(model: Model) -> Iterator[tuple[str, str]]:
    """For each component, the range of the loadings in each short stretch of the genome.

    Each is drawn wide and narrow.
    """
    listed, position = model.extras["chromosome"], model.extras["position"]
    # Variants mostly come chromosome by chromosome, so only the first of each run is looked up.
    runs = np.flatnonzero(np.r_[True, listed[1:] != listed[:-1]])
    names = sorted(set(listed[runs].tolist()), key=lambda n: (not n.isdigit(), len(n), n))
    rank = {name: number for number, name in enumerate(names)}
    chromosome = np.repeat(
        [rank[name] for name in listed[runs].tolist()], np.diff(runs, append=len(listed))
    )
    lengths = np.ones(len(names), np.int64)
    np.maximum.at(lengths, chromosome, position + 1)
    starts = np.cumsum(lengths) - lengths
    across = Axis("Chromosome", 0, float(lengths.sum()), grid=False)
    middles = starts + lengths / 2

    bins = (across.share(starts[chromosome] + position) * _BINS).astype(np.int16)
    order = np.argsort(bins, kind="stable")
    firsts = np.flatnonzero(np.diff(bins[order], prepend=-1))
    places = (bins[order[firsts]] + 0.5) / _BINS * across.high
    odd = chromosome[order[firsts]] % 2
    axes = {
        frame: frame.x_axis(
            replace(across, ticks=_spaced(frame.x(across, middles), middles, names))
        )
        for frame in (_WIDE, _NARROW)
    }
    for column, name in enumerate(component_names(model.components.shape[1])):
        loadings = model.components[:, column][order]
        low, high = np.minimum.reduceat(loadings, firsts), np.maximum.reduceat(loadings, firsts)
        up = Axis.around("Loading", [low.min(), high.max(), 0])
        peak = order[np.abs(loadings).argmax()]
        variant = model.features[peak]
        about = f"largest: {shortened([variant], 22)[variant]} at {listed[peak]}:{position[peak]}"
        wide, narrow = (
            svg(
                frame.right + 8,
                frame.bottom + 48,
                f"Loadings of {name} along the genome",
                label(frame.left, 17, name, "start", font_size=14, font_weight="bold"),
                label(frame.right, frame.top - 15, about, "end", fill=FAINT),
                x_axis,
                frame.y_axis(up),
                _ranges(frame.x(across, places), frame.y(up, high), frame.y(up, low), odd),
            )
            for frame, x_axis in axes.items()
        )
        yield wide, narrow


def _spaced(xs: Array, middles: Array, names: list[str]) -> list[tuple[float, str]]:
    """The ticks whose names keep clear of each other."""
    ticks, free = [], 0.0
    for x, middle, name in zip(xs.tolist(), middles.tolist(), names, strict=True):
        if x - text_width(name) / 2 >= free:
            ticks.append((middle, name))
            free = x + text_width(name) / 2 + 5
    return ticks


def _ranges(xs: Array, tops: Array, bottoms: Array, odd: Array) -> str:
    paths = ["", ""]
    for x, top, bottom, shade in zip(*(a.tolist() for a in (xs, tops, bottoms, odd)), strict=True):
        paths[shade] += f"M{x:g} {top}V{bottom}"
    return "".join(
        stroke(path, color, 1.6, stroke_linecap="round")
        for path, color in zip(paths, (BLUE, PALE_BLUE), strict=True)
    )
