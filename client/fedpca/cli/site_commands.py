"""The commands with which a site talks to its coordinator."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fedpca.cli.options import (
    HomeFolder,
    OutFolder,
    Overwrite,
    StudyName,
    Yes,
    home_flag,
    with_options,
)
from fedpca.cli.terminal import TerminalProgress, ask_consent, print_summary
from fedpca.protocol.limits import SiteLimits
from fedpca.site.home import DEFAULT_HOME
from fedpca.sources import ReadOptions
from fedpca_common.commands import print_next, print_table
from fedpca_common.plan import DEFAULT_DEADLINE_DAYS, StudyOptions

app = typer.Typer()


@app.command()
def enroll(
    invite: Annotated[Path, typer.Argument(help="The invite file from the operator.")],
    home: HomeFolder = DEFAULT_HOME,
) -> None:
    """Enroll this site, once. Its key is made here and stays here.

    Example: fedpca enroll oslo.invite
    """
    from fedpca.site.site import Site

    site = Site.enroll(invite, home)
    print(f"Enrolled as {site.name} with {site.credentials.address}. The invite is spent.")
    command = ["create", "STUDY", "--sites", f"{site.name},OTHER,OTHER", "-k", 10]
    print_next("at one of the sites", "fedpca", *command, *home_flag(home))


@app.command()
@with_options(StudyOptions)
def create(
    study: StudyName,
    sites: Annotated[str, typer.Option(metavar="A,B,C", help="The roster, with this site.")],
    deadline: Annotated[
        float, typer.Option(metavar="DAYS", help="The study fails if it takes longer.")
    ] = DEFAULT_DEADLINE_DAYS,
    home: HomeFolder = DEFAULT_HOME,
    **options: Any,
) -> None:
    """Open a study. Its plan cannot change afterwards.

    Example: fedpca create ancestry --sites oslo,lyon,porto -k 10
    """
    from fedpca.site.site import Site

    roster = [name.strip() for name in sites.split(",") if name.strip()]
    plan = Site(home).create(study, roster, deadline=deadline, **options).plan
    print(f"Created {plan.name} for {', '.join(plan.sites)}.")
    print_next(
        "at each site", "fedpca", "join", plan.name, "DATA", "--out", plan.name, *home_flag(home)
    )


@app.command()
@with_options(ReadOptions, SiteLimits)
def join(
    study: StudyName,
    data: Annotated[Path, typer.Argument(help="This site's data.")],
    out: OutFolder,
    yes: Yes = False,
    overwrite: Overwrite = False,
    home: HomeFolder = DEFAULT_HOME,
    **options: Any,
) -> None:
    """Show the plan, ask, and take part. Run it again to resume, or to fetch the result.

    Example: fedpca join ancestry cohort.csv --out ancestry
    """
    from fedpca.results.folder import check_destination
    from fedpca.site.site import Site

    check_destination(out, overwrite=overwrite)
    result = Site(home).join(
        study,
        data,
        consent=lambda text: ask_consent(text, yes=yes),
        progress=TerminalProgress(),
        **options,
    )
    result.save(out, overwrite=overwrite)
    print_summary(result.summary, out)
    print_next("to score new rows", "fedpca", "project", out / "model.npz", "DATA", "--out", "FILE")


@app.command()
def status(
    study: Annotated[str | None, typer.Argument(help="Default: all this site's studies.")] = None,
    home: HomeFolder = DEFAULT_HOME,
) -> None:
    """Show where studies stand, and whom they wait for.

    Example: fedpca status ancestry
    """
    from fedpca.site.site import Site
    from fedpca_common.status import print_statuses

    site = Site(home)
    print_statuses([site.status(study)] if study else site.studies())


@app.command()
def cancel(study: StudyName, home: HomeFolder = DEFAULT_HOME) -> None:
    """End an open study for all its sites.

    Example: fedpca cancel ancestry
    """
    from fedpca.site.site import Site

    ended = Site(home).cancel(study)
    print(f"The study {study} has ended: {ended.detail}")


@app.command()
def audit(
    study: Annotated[str | None, typer.Argument(help="Default: every study.")] = None,
    home: HomeFolder = DEFAULT_HOME,
) -> None:
    """List all that has left this site. It works offline.

    Example: fedpca audit ancestry
    """
    from fedpca.site.site import Site

    rows = [
        (
            f"{entry.time:%Y-%m-%d %H:%M:%S}",
            *(entry.study, entry.round, entry.kind, "masked" if entry.masked else "readable"),
            *(entry.bytes, entry.digest, entry.shape),
        )
        for entry in Site(home).audit(study)
    ]
    print_table(("UTC", "STUDY", "ROUND", "KIND", "SENT", "BYTES", "SHA-256", "SHAPE"), rows)
