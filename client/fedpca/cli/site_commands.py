"""The commands with which a site talks to its coordinator."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import fedpca
from fedpca.cli.options import (
    HomeFolder,
    OutFolder,
    StudyName,
    Yes,
    home_flag,
    take_options,
    with_options,
)
from fedpca.cli.terminal import TerminalProgress, ask_consent, ask_fingerprint, print_summary
from fedpca.output.options import SaveOptions
from fedpca.readers.sources import ReadOptions
from fedpca.site.home import DEFAULT_HOME
from fedpca.steps.limits import SiteLimits
from fedpca_common.commands import AsJson, print_json, print_next, print_table
from fedpca_common.errors import DeadlineError, RefusedError, some_of
from fedpca_common.protocol.plan import DEFAULT_DEADLINE_DAYS, StudyOptions

app = typer.Typer()


@app.command()
def enroll(
    invite: Annotated[Path, typer.Argument(help="The invite file from the operator.")],
    new_key: Annotated[
        bool, typer.Option("--new-key", help="Replace the key of a site that was revoked.")
    ] = False,
    home: HomeFolder = DEFAULT_HOME,
) -> None:
    """Enroll this site, once. Its key is made here and stays here.

    Example: fedpca enroll oslo.invite
    """

    site = fedpca.Site.enroll(invite, home, new_key=new_key)
    print(f"Enrolled as {site.name} with {site.credentials.address}. The invite is spent.")
    if new_key:
        trust = ["trust", site.name, site.credentials.holder.key_id]
        return print_next("at each peer, told by you and not by the operator", "fedpca", *trust)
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

    roster = [name.strip() for name in sites.split(",") if name.strip()]
    plan = fedpca.Site(home).create(study, roster, deadline=deadline, **options).plan
    print(f"Created {plan.name} for {', '.join(plan.sites)}.")
    where = "at each site, with its own --home" if home_flag(home) else "at each site"
    print_next(where, "fedpca", "join", plan.name, "DATA", "--out", plan.name, *home_flag(home))


@app.command()
@with_options(ReadOptions, SiteLimits, SaveOptions)
def join(
    study: StudyName,
    data: Annotated[Path, typer.Argument(help="This site's data.")],
    out: OutFolder,
    yes: Yes = False,
    accept_peer: Annotated[
        list[str] | None,
        typer.Option(metavar="SITE", help="With --yes: accept this new peer. Repeat for more."),
    ] = None,
    confirm: Annotated[
        bool,
        typer.Option(
            "--confirm",
            help="Before a basis or sum leaves, ask whether all sites see one fingerprint.",
        ),
    ] = False,
    wait: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="How long to try if the coordinator is down at the start. Default: 10, or until "
            "the deadline when resuming.",
        ),
    ] = None,
    as_json: AsJson = False,
    home: HomeFolder = DEFAULT_HOME,
    **options: Any,
) -> None:
    """Show the plan, ask, and take part. Run it again to resume, or to fetch the result.

    Example: fedpca join ancestry cohort.csv --out ancestry
    """
    from fedpca.output.folder import check_destination, check_inputs

    saving = take_options(options, SaveOptions)
    check_destination(out, overwrite=saving["overwrite"])
    check_inputs(out, [data])
    # With --json, standard output holds the summary alone.
    late = None
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        try:
            result = fedpca.Site(home).join(
                study,
                data,
                consent=yes or (lambda text: ask_consent(text, yes=False)),
                confirm=ask_fingerprint if confirm else None,
                progress=TerminalProgress(),
                wait=wait,
                accept_peer=accept_peer or (),
                **options,
            )
        except DeadlineError as error:
            late, result = error, error.result
    result.save(out, **saving)
    print_summary(result.summary, out, as_json=as_json)
    if late:
        raise late
    if not as_json:
        print_next("to score new rows", "fedpca", "project", out, "DATA", "--out", "FILE")


@app.command()
def status(
    study: Annotated[str | None, typer.Argument(help="Default: all this site's studies.")] = None,
    as_json: AsJson = False,
    home: HomeFolder = DEFAULT_HOME,
) -> None:
    """Show where studies stand, and whom they wait for.

    Example: fedpca status ancestry
    """
    from fedpca_common.protocol.status import print_statuses

    site = fedpca.Site(home)
    statuses = [site.status(study)] if study else site.studies()
    if as_json:
        found = [item.as_dict() for item in statuses]
        return print_json(found[0] if study else found)
    print_statuses(statuses)


@app.command()
def cancel(study: StudyName, home: HomeFolder = DEFAULT_HOME) -> None:
    """End an open study for all its sites.

    Example: fedpca cancel ancestry
    """

    ended = fedpca.Site(home).cancel(study)
    if ended.state == "done":
        raise RefusedError(
            f"The study {study} has already finished, so nothing was cancelled.",
            f"Its sites can fetch the result until the operator runs "
            f"`fedpca-coordinator delete {study}`.",
        )
    print(f"The study {study} has ended: {ended.detail}")


@app.command()
def drop(
    study: StudyName,
    site: Annotated[str, typer.Argument(help="The site that is gone.")],
    home: HomeFolder = DEFAULT_HOME,
) -> None:
    """Go on without a site that has not joined. Three must remain, and each is asked again.

    Example: fedpca drop ancestry porto
    """
    plan = fedpca.Site(home).drop(study, site).plan
    print(f"The study {study} now has the sites {', '.join(plan.sites)}.")
    print_next("at each site", "fedpca", "join", study, "DATA", "--out", study, *home_flag(home))


@app.command()
def audit(
    study: Annotated[str | None, typer.Argument(help="Default: every study.")] = None,
    as_json: AsJson = False,
    home: HomeFolder = DEFAULT_HOME,
) -> None:
    """List all that has left this site. It works offline.

    Example: fedpca audit ancestry
    """

    site = fedpca.Site(home)
    entries = site.audit(study)
    # An empty list for a mistyped name must not pass for proof that nothing was sent.
    if not entries and (logged := sorted({entry.study for entry in site.audit()})):
        print(
            f"The log has no upload for a study named {study!r}. It has some for "
            f"{some_of(logged)}.",
            file=sys.stderr,
        )
    if as_json:
        return print_json([asdict(entry) for entry in entries])
    rows = [
        (
            f"{entry.time:%Y-%m-%d %H:%M:%S}",
            *(entry.study, entry.round, entry.kind, "masked" if entry.masked else "readable"),
            *(entry.bytes, entry.digest, entry.shape, entry.discloses),
        )
        for entry in entries
    ]
    print_table(
        ("UTC", "STUDY", "ROUND", "KIND", "SENT", "BYTES", "SHA-256", "SHAPE", "WHAT"), rows
    )
