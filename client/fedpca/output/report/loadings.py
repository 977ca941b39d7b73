"""Which features make up each component."""

from collections.abc import Iterator

import numpy as np

from fedpca.model.components import component_names
from fedpca.model.model import Model
from fedpca.output.report import charts
from fedpca.output.report.axes import Axis, PlotArea
from fedpca.output.report.colors import BLUE
from fedpca.output.report.markup import FAINT, label, stroke, svg

_TOP = 12
_GENOME = PlotArea(76, 32, 940, 130)
_BINS = 470
_MOST_TICKS = 60


def has_genome(model: Model) -> bool:
    return "chromosome" in model.extras and bool(np.any(model.extras.get("position", 0)))


def largest(model: Model) -> Iterator[str]:
    """For each component, a chart of its largest loadings."""
    for name, loadings in zip(
        component_names(model.components.shape[1]), model.components.T, strict=True
    ):
        sizes, count = -np.abs(loadings), min(_TOP, len(loadings))
        top = np.argpartition(sizes, count - 1)[:count]
        top = top[np.argsort(sizes[top])]
        yield charts.named_bars(name, "Loading", [model.features[at] for at in top], loadings[top])


def along_genome(model: Model) -> Iterator[str]:
    """For each component, the range of the loadings in each short stretch of the genome."""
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
    roomy = lengths > lengths.sum() / _MOST_TICKS
    # Short chromosomes are named in turns.
    roomy[1::2] |= lengths[1::2] > lengths.sum() / _MOST_TICKS / 2
    ticks = [(starts[n] + lengths[n] / 2, names[n]) for n in np.flatnonzero(roomy)]
    across = Axis("Chromosome", 0, float(lengths.sum()), ticks, grid=False)

    place = starts[chromosome] + position
    bins = (across.share(place) * _BINS).astype(np.int16)
    order = np.argsort(bins, kind="stable")
    firsts = np.flatnonzero(np.diff(bins[order], prepend=-1))
    xs = _GENOME.left + (bins[order[firsts]] + 0.5) * _GENOME.width / _BINS
    odd = chromosome[order[firsts]] % 2
    for column, name in enumerate(component_names(model.components.shape[1])):
        loadings = model.components[:, column][order]
        low, high = np.minimum.reduceat(loadings, firsts), np.maximum.reduceat(loadings, firsts)
        up = Axis.around("Loading", [low.min(), high.max(), 0])
        paths = ["", ""]
        for x, top, bottom, shade in zip(
            *(a.tolist() for a in (xs, _GENOME.y(up, high), _GENOME.y(up, low), odd)), strict=True
        ):
            paths[shade] += f"M{x:g} {top}V{bottom}"
        peak = order[np.abs(loadings).argmax()]
        about = f"largest: {model.features[peak]} at {listed[peak]}:{position[peak]}"
        yield svg(
            _GENOME.right + 14,
            _GENOME.bottom + 48,
            f"Loadings of {name} along the genome",
            _GENOME.heading(name),
            label(_GENOME.right, _GENOME.top - 15, about, "end", fill=FAINT),
            _GENOME.axes(across, up),
            *(
                stroke(path, color, 1.6, stroke_linecap="round")
                for path, color in zip(paths, (BLUE, "#8CC4E8"), strict=True)
            ),
        )
