"""The commands that need no coordinator but their own."""

import warnings
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from fedpca.cli.options import OutFolder, Overwrite, take_options, with_options
from fedpca.cli.terminal import TerminalProgress, print_report_link, print_summary
from fedpca.output.options import SaveOptions
from fedpca.output.report.account import counted, size_text
from fedpca.readers.bounds import with_bounds
from fedpca.readers.sources import ReadOptions, open_dataset
from fedpca.steps.limits import SiteLimits
from fedpca_common.commands import AsJson, print_next, print_table
from fedpca_common.options import split_options
from fedpca_common.protocol.plan import StudyOptions

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[
        Path | None, typer.Option(help="The folder for the result. Default: a new fedpca-demo.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Run studies on generated people, with a real coordinator and five sites.

    Example: fedpca demo
    """
    from fedpca.api.demo import generate, illustrated, run_trials
    from fedpca.output.folder import check_destination

    names = (Path("fedpca-demo" + (f"-{number}" if number > 1 else "")) for number in count(1))
    out = out or next(name for name in names if overwrite or not name.exists())
    check_destination(out, overwrite=overwrite)
    people = generate()
    n_people, n_variants = people.genotypes.shape
    print(f"Five sites hold {n_people:,} generated people with {n_variants:,} variants each.")
    print("The distance to pooled PCA is sin θ: 0 is the same answer, and 1 is unrelated.")
    trials = []
    for number, trial in enumerate(run_trials(people), 1):
        print(f"\n{number}. {trial.title} (sent: {trial.sent}; rounds: {trial.rounds})")
        rows = []
        for site, result in trial.simulation.sites.items():
            held, left = trial.data_bytes[site], result.summary["bytes_sent"]
            rows.append((f"   {site}", size_text(held), size_text(left), f"{left / held:.1%}"))
        print_table(("   site", "holds", "sent", "share"), rows)
        print(f"   distance to pooled PCA: {trial.distance:.2g}", flush=True)
        trials.append(trial)
    illustrated(people, trials).save(out, overwrite=overwrite)
    print(f"\nWrote the last result to {out}.")
    print_report_link(out)


@app.command()
@with_options(ReadOptions, SiteLimits, StudyOptions)
def check(
    data: Annotated[Path, typer.Argument(help="This site's data.")],
    out: Annotated[
        Path | None, typer.Option(help="Write a sheet for a privacy officer to this HTML file.")
    ] = None,
    overwrite: Overwrite = False,
    write_bounds: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a template for --bounds, with names alone."),
    ] = None,
    **options: Any,
) -> None:
    """Show how data is read, what could leave, and which limits it meets. It works offline.

    Example: fedpca check cohort.csv -k 5
    """
    from fedpca.api import inspection

    if write_bounds:
        inspection.write_bounds(data, write_bounds, **take_options(options, ReadOptions))
        print(
            f"Wrote {write_bounds}. Fill in each feature's low and high from what is known without "
            "the data, since the bounds are public."
        )
        plan = ("--sites", "A,B,C", "--epsilon", 1, "--bounds", write_bounds)
        return print_next("at one of the sites", "fedpca", "create", "STUDY", *plan)
    options = with_bounds(options)
    reading, limits, study = split_options(options, ReadOptions, SiteLimits, StudyOptions)
    dataset = open_dataset(data, reading)
    print("\n".join(inspection.check(dataset, study, limits)))
    if out:
        from fedpca.api.privacy_sheet import write_sheet

        write_sheet(out, dataset, study, limits, overwrite=overwrite)
        print(f"\nWrote {out}, which prints on one sheet.")


@app.command()
@with_options(StudyOptions, ReadOptions, SiteLimits, SaveOptions)
def simulate(
    data: Annotated[list[Path], typer.Argument(help="One file for each site.")],
    out: OutFolder,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Run a whole study on this machine, with the real protocol.

    Example: fedpca simulate a.csv b.csv c.csv -k 10 --out result
    """
    from fedpca.api import simulation
    from fedpca.output.folder import check_destination, check_inputs

    saving = take_options(options, SaveOptions)
    check_destination(out, overwrite=saving["overwrite"])
    check_inputs(out, data)
    progress = TerminalProgress(local=True)
    result = simulation.simulate(data, progress=progress, **options)
    progress.working("Writing the result")
    result.save(out, **saving)
    print_summary(result.summary, out, as_json=as_json)


@app.command()
@with_options(ReadOptions)
def project(
    model: Annotated[Path, typer.Argument(help="A result's model.npz, or its folder.")],
    data: Annotated[Path, typer.Argument(help="The new rows.")],
    out: Annotated[Path, typer.Option(help="The CSV file for the scores.")],
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Score new rows on saved components. It works offline.

    Example: fedpca project result/model.npz new.csv --out new-scores.csv
    """
    from fedpca.model.model import load
    from fedpca.model.rows import describe_projected, undescribed_note
    from fedpca.output.files import check_scores_destination, rows_path, write_rows, write_scores

    check_scores_destination(out, data, overwrite=overwrite)
    saved = load(model)
    dataset = open_dataset(data, saved.reading(*split_options(options, ReadOptions)))
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as doubts:
        found = saved.projection(dataset)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_scores(out, found.scores, dataset.labels)
    write_rows(rows_path(out), rows := describe_projected(saved, found), dataset.ids)
    if note := undescribed_note(saved, rows):
        print(note)
    if dataset.kind == "genotypes" and dataset.ids is not None:
        from fedpca.output.plink import write_projected

        write_projected(out, saved, dataset.ids, found.scores)
    for doubt in doubts:
        print(doubt.message)
    print(
        f"Wrote the scores of {counted(dataset.n_rows, 'row')} to {out}, "
        f"and more to {rows_path(out).name}."
    )
