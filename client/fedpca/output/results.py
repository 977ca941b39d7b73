"""The files of each kind of result."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from fedpca.model.communities import GraphFit
from fedpca.model.result import Fit, SiteFit
from fedpca.output import files
from fedpca.output.folder import check_inputs, staged_folder
from fedpca.output.options import SaveOptions

if TYPE_CHECKING:
    from fedpca.output.report.page import Page


def save_study(
    out: Path,
    shared: Fit,
    sites: Mapping[str, SiteFit],
    options: SaveOptions,
    preface: "Callable[[Page], None] | None" = None,
) -> None:
    """With several sites, each one's own files go under sites/NAME."""
    if options.labels or options.reference:
        from fedpca.output.labelling import labelled

        sites = labelled(shared.model, sites, options)
    check_inputs(out, [Path(fit.source) for fit in sites.values()])
    with staged_folder(out, overwrite=options.overwrite) as folder, ThreadPoolExecutor() as pool:
        # These have a line for each feature. Each waits for the disk while the others compute.
        large = [pool.submit(files.write_model, folder, shared.model)]
        large += [pool.submit(files.write_components, folder, shared.model)]
        files.write_summary(folder, shared.summary)
        for name, fit in sites.items():
            own = folder / "sites" / name if len(sites) > 1 else folder
            if own != folder:
                own.mkdir(parents=True)
                files.write_summary(own, fit.summary)
            files.write_scores(own / "scores.csv", fit.scores, fit.labels)
            files.write_rows(own / "rows.csv", fit.rows, fit.ids)
            if options.anndata:
                from fedpca.output.single_cell import write_h5ad

                write_h5ad(own / "pca.h5ad", fit)
        if genetics := next(iter(sites.values())).genetics:
            from fedpca.output import plink
            from fedpca.output.methods import write_methods

            large += [pool.submit(plink.write_study, folder, sites)]
            write_methods(folder, list(sites.values()), genetics)
        if options.report:
            from fedpca.output.report.study import write_report

            write_report(folder, shared.model, shared.summary, sites, options.color_by, preface)
        for future in large:
            future.result()


def save_communities(out: Path, fit: GraphFit, *, overwrite: bool) -> None:
    import polars as pl

    from fedpca.output.report.communities import write_report

    names = pl.DataFrame({"node": pl.Series(list(map(str, fit.nodes)), dtype=pl.String)})
    members = names.with_columns(
        community=fit.labels, confidence=fit.confidence, isolated=fit.isolated
    )
    axes = [f"v{number + 1}" for number in range(fit.embedding.shape[1])]
    embedding = names.hstack(pl.from_numpy(fit.embedding, axes, orient="row"))
    with staged_folder(out, overwrite=overwrite) as folder:
        files.write_csv(folder / "communities.csv", members)
        files.write_csv(folder / "embedding.csv", embedding)
        files.write_summary(folder, fit.summary)
        write_report(folder, fit)
