"""The score plot: which rows it shows, what names them, and what colours them."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from fedpca.model.components import component_names
from fedpca.model.result import SiteFit
from fedpca.output.report.colors import MOST_GROUPS, Coloring, Texts
from fedpca.output.report.density import Density
from fedpca.output.report.scatter import Scatter
from fedpca.output.report.thinning import MOST_POINTS, rows_to_draw
from fedpca.readers.tables.identifiers import id_column
from fedpca_common.arrays import Array
from fedpca_common.errors import some_of
from fedpca_common.feature_names import feature_key

# Names stand apart from their columns, since polars takes a name like "^a$" for a pattern.
Labels = dict[str, pl.Series]

_MOST_COLORINGS, _ROWS_JUDGED, _MOST_ALWAYS_DRAWN = 8, 2000, 2000
# Up to here the page also holds the rows that are not drawn, so that a search finds any of them.
_MOST_SEARCHED, _MOST_SEARCHED_SCORES = 200_000, 4_000_000

_log = logging.getLogger(__name__)


def score_plot(
    sites: Mapping[str, SiteFit],
    ratios: Sequence[float] | None,
    color_by: str | None,
    densities: Sequence[Density] = (),
) -> Scatter:
    """`densities` shade the background of their pairs of components."""
    results = list(sites.values())
    sizes = np.array([len(result.scores) for result in results])
    total, k = int(sizes.sum()), results[0].scores.shape[1]
    labels = _stacked_labels(results)
    found = _found_groups(results, labels)
    labels |= found
    chosen = _find(color_by, list(labels), len(sites) > 1) or next(iter(found), None)
    if color_by and feature_key(color_by) == "site" and len(sites) > 1:
        chosen = None
    aside = np.concatenate([~result.rows["fitted"] for result in results])
    rows = rows_to_draw([result.scores for result in results], _group_sizes(chosen, labels, sizes))
    if total > len(rows) and 0 < len(marked := np.flatnonzero(aside)) <= _MOST_ALWAYS_DRAWN:
        rows = np.append(rows[~aside[rows]][: len(rows) - len(marked)], marked)
    n_drawn = len(rows)

    starts = np.cumsum(sizes) - sizes
    if total <= _MOST_SEARCHED and total * k <= _MOST_SEARCHED_SCORES:
        rows = np.append(rows, np.delete(np.arange(total), rows))
    homes = np.searchsorted(starts, rows, "right") - 1
    own_rows = rows - starts[homes]
    values = np.empty((len(rows), k), order="F")
    for home, result in enumerate(results):
        here = np.flatnonzero(homes == home)
        values[here] = result.scores.take(own_rows[here], axis=0)

    some = rows[:_ROWS_JUDGED]
    groupings = _groupings({name: column.gather(some) for name, column in labels.items()}, chosen)
    groupings += [name for name in found if name not in groupings]
    colorings = [
        _coloring(name, labels[name].gather(rows).fill_null(""), name in found)
        for name in groupings
    ]
    if len(sites) > 1:
        by_site = Coloring.by(Texts("site", list(sites), homes), list(sites))
        colorings.insert(0 if chosen is None else 1, by_site)

    names = component_names(values.shape[1])
    titles = names.copy()
    if ratios:
        titles = [f"{name} ({ratio:.2%})" for name, ratio in zip(names, ratios, strict=True)]
    if len(names) == 1:
        values = np.column_stack([values, rows + 1])
        names, titles = [*names, "row"], [*titles, "Row"]
    colorings.append(Coloring.plain(len(rows)))
    details = []
    if aside.any():
        reasons = np.concatenate([result.rows["reason"] for result in results])
        details.append(_texts("set aside", pl.Series(reasons[rows]).str.replace_all("_", " ")))
    return Scatter(
        values,
        names,
        titles,
        pl.concat(map(row_names, results)).gather(rows).to_list(),
        colorings,
        total,
        undrawn=len(rows) - n_drawn,
        details=details,
        set_aside=np.flatnonzero(aside[rows[:n_drawn]]).tolist(),
        densities=densities,
    )


def row_names(result: SiteFit) -> pl.Series:
    """Each row's ID, or else its number."""
    labels = result.labels
    name = result.id_column if labels is not None and result.id_column in labels.columns else None
    name = name or id_column(labels)
    if labels is None or name is None:
        ids = pl.Series([], dtype=pl.String).clear(len(result.scores))
    else:
        ids = labels.get_column(name).alias("id").cast(pl.String).replace("", None)
    if ids.has_nulls():
        ids = ids.fill_null("row " + pl.int_range(1, len(ids) + 1, eager=True).cast(pl.String))
    return ids.alias("id")


def _found_groups(results: Sequence[SiteFit], labels: Labels) -> Labels:
    """The groups that the study found, under names that no label has."""
    found = {}
    for key in ("cluster", "reference_label"):
        if any(key in result.rows for result in results):
            parts = (result.rows.get(key, [None] * len(result.scores)) for result in results)
            texts = (pl.Series("label", list(part), strict=False).cast(pl.String) for part in parts)
            found[f"{key} (found)" if key in labels else key] = pl.concat(texts)
    return found


def _coloring(name: str, column: pl.Series, is_found: bool) -> Coloring:
    """Clusters get no ramp. Each has the same colour at every site, whichever the site lacks."""
    texts = _texts(name, column)
    numbers = [int(level) for level in texts.levels if level.isdecimal()]
    if is_found and numbers and len(numbers) == sum(map(bool, texts.levels)):
        every = range(min(*numbers, 1), max(numbers) + 1)
        return Coloring.by(texts, list(map(str, every)) if len(every) <= MOST_GROUPS else ())
    return Coloring.by(texts)


def _texts(name: str, column: pl.Series) -> Texts:
    levels = column.unique().sort()
    return Texts(name, levels.to_list(), column.cast(pl.Enum(levels)).to_physical().to_numpy())


def _stacked_labels(results: Sequence[SiteFit]) -> Labels:
    """All the sites' label columns. A site that lacks one has empty cells there."""
    pieces: dict[str, tuple[str, dict[int, pl.Series]]] = {}
    for home, result in enumerate(results):
        for column in () if result.labels is None else result.labels.get_columns():
            _, parts = pieces.setdefault(feature_key(column.name), (column.name, {}))
            parts.setdefault(home, column.alias("label").cast(pl.String))
    return {
        name: pl.concat(
            parts[home]
            if home in parts
            else pl.Series("label", [], pl.String).clear(len(result.scores))
            for home, result in enumerate(results)
        )
        for name, parts in pieces.values()
    }


def _find(wanted: str | None, columns: list[str], several_sites: bool) -> str | None:
    """The column to colour by. A name that fits none costs only a warning."""
    if wanted is None:
        return None
    found = next((name for name in columns if feature_key(name) == feature_key(wanted)), None)
    if found is None and not (several_sites and feature_key(wanted) == "site"):
        _log.warning(
            "--color-by %r names no label column, so the report has its usual colours. %s "
            "A column of numbers is a label only if --id names it.",
            wanted,
            f"The labels are {some_of(columns, 10)}." if columns else "The data has no labels.",
        )
    return found


def _group_sizes(chosen: str | None, labels: Labels, sizes: Array) -> Array | None:
    if sizes.sum() <= MOST_POINTS:
        return None
    if chosen is None:
        return np.repeat(sizes.astype(np.uint32), sizes)
    return labels[chosen].to_frame().select(pl.len().over("label")).to_series().to_numpy()


def _is_grouping(column: pl.Series) -> bool:
    return column.n_unique() <= min(MOST_GROUPS, len(column) / 2)


def _groupings(labels: Labels, chosen: str | None) -> list[str]:
    """The chosen column first, then those that sort the rows into a few groups."""
    few = [
        name
        for name, column in labels.items()
        if name == chosen or (_is_grouping(column) and column.n_unique() > 1)
    ]
    return sorted(few, key=lambda name: name != chosen)[:_MOST_COLORINGS]
