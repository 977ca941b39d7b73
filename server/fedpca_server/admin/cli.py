"""`fedpca-coordinator`. Commands parse and print. They import the rest only when they run."""

from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import platformdirs
import typer

from fedpca_common.commands import AsJson, Version, print_json, print_next, print_table, run
from fedpca_common.communities.options import DEFAULT_JOB_MEMORY_GB, DEFAULT_JOB_MINUTES
from fedpca_common.errors import InputError
from fedpca_common.limits import DEFAULT_KEEP_DAYS

if TYPE_CHECKING:
    from fedpca_server.state import State

DEFAULT_PORT = 7443
DEFAULT_STATE = platformdirs.user_data_path("fedpca", appauthor=False) / "coordinator"

app = typer.Typer(
    help="Run the coordinator that combines what the sites of a fedpca study send.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

StateFolder = Annotated[
    Path, typer.Option("--state", envvar="FEDPCA_STATE", help="The coordinator's state folder.")
]
SiteName = Annotated[str, typer.Argument(help="The site's name.")]


def _open(folder: Path) -> "State":
    from fedpca_server.state import State

    return State(folder)


def _state_flag(state: Path) -> list[object]:
    return [] if state == DEFAULT_STATE else ["--state", state]


def _check_new_file(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} already exists.", "Choose another file name.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}.", "Make it, or choose another.")


@app.callback()
def _start(_: Version = False) -> None:
    pass


@app.command()
def init(
    host: Annotated[
        list[str], typer.Option(help="A name or IP address that sites dial. Invites use the first.")
    ],
    port: Annotated[int, typer.Option(help="The port that sites dial.")] = DEFAULT_PORT,
    state: StateFolder = DEFAULT_STATE,
) -> None:
    """Make the certificate authority and the server's key.

    Example: fedpca-coordinator init --host pca.example.org
    """
    from fedpca_server.state import initialize

    settings = initialize(state, host, port)
    print(f"Made a coordinator for {settings.address} in {state}.")
    print_next("start it", "fedpca-coordinator", "serve", *_state_flag(state))


@app.command()
def serve(
    listen: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS:PORT", help="Default: all addresses, on the port from init."),
    ] = None,
    metrics: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS:PORT", help="Serve Prometheus metrics here, over HTTP."),
    ] = None,
    keep_days: Annotated[
        float, typer.Option(min=0.01, help="Days for which an ended study and its result are kept.")
    ] = DEFAULT_KEEP_DAYS,
    job_minutes: Annotated[
        float, typer.Option(min=0.01, help="Time for each job of `communities --remote`.")
    ] = DEFAULT_JOB_MINUTES,
    job_memory_gb: Annotated[
        float, typer.Option(min=0.3, help="Memory for each such job. Two can run at once.")
    ] = DEFAULT_JOB_MEMORY_GB,
    state: StateFolder = DEFAULT_STATE,
) -> None:
    """Serve until stopped. Open studies go on at the next start.

    Example: fedpca-coordinator serve --listen 0.0.0.0:7443
    """
    from fedpca_server.admin.logs import log_as_json
    from fedpca_server.daemon import Upkeep, serve_until_signal
    from fedpca_server.services.communities import JobBounds

    log_as_json()
    with _open(state) as opened:

        def ready(port: int) -> None:
            print(f"Listening on port {port}. Sites dial {opened.settings.address}.")
            command = ["invite", "SITE", "--out", "SITE.invite", *_state_flag(state)]
            print_next("in another terminal, for each site", "fedpca-coordinator", *command)

        address = listen or f"[::]:{opened.settings.port}"
        jobs = JobBounds(job_minutes, job_memory_gb)
        serve_until_signal(opened, address, Upkeep(keep_days, metrics, jobs), ready)


@app.command()
def health(
    address: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS:PORT", help="Default: 127.0.0.1, on the port from init."),
    ] = None,
    state: StateFolder = DEFAULT_STATE,
) -> None:
    """Ask the running daemon's health service. The exit status is 5 unless it serves.

    Example: fedpca-coordinator health
    """
    from fedpca_server.services.health import probe
    from fedpca_server.state import Settings

    settings = Settings.load(state)
    probe(settings, address or f"127.0.0.1:{settings.port}")
    print("Serving.")


@app.command()
def add_host(
    host: Annotated[str, typer.Argument(help="A name or IP address that sites will dial.")],
    state: StateFolder = DEFAULT_STATE,
) -> None:
    """Add a name to the server's certificate, with no restart.

    Example: fedpca-coordinator add-host pca.internal.example.org
    """
    with _open(state) as opened:
        opened.add_host(host)
    print(f"The coordinator answers to {', '.join(opened.settings.hosts)}.")
    command = ["invite", "SITE", "--host", host, "--out", "SITE.invite", *_state_flag(state)]
    print_next("for a site that dials this name", "fedpca-coordinator", *command)


@app.command()
def invite(
    site: SiteName,
    out: Annotated[Path, typer.Option(help="The invite file to write.")],
    days: Annotated[float, typer.Option(min=0, max=30, help="Days until it expires.")] = 3,
    host: Annotated[
        str | None, typer.Option(help="The name that this site dials. Default: the first.")
    ] = None,
    state: StateFolder = DEFAULT_STATE,
) -> None:
    """Write a single-use invite for a site.

    Example: fedpca-coordinator invite oslo --out oslo.invite
    """
    _check_new_file(out)
    with _open(state) as opened:
        credentials = opened.invite(site, timedelta(days=days), host)
    credentials.save(out)
    print(f"Wrote {out}. It works once, until {credentials.holder.expires:%Y-%m-%d %H:%M} UTC.")
    print(f"Whoever holds it can enroll as {site}, so hand it over privately.")
    print_next(f"at {site}", "fedpca", "enroll", out)


@app.command()
def revoke(site: SiteName, state: StateFolder = DEFAULT_STATE) -> None:
    """Shut a site out at once, void its invite and end its open studies.

    Example: fedpca-coordinator revoke oslo
    """
    with _open(state) as opened:
        ended = opened.revoke(site)
    print(f"Revoked {site}." + (f" Its open studies have ended: {', '.join(ended)}." * bool(ended)))
    command = ["invite", site, "--out", f"{site}.invite", *_state_flag(state)]
    print_next("if it is to come back with a new key", "fedpca-coordinator", *command)


@app.command()
def sites(as_json: AsJson = False, state: StateFolder = DEFAULT_STATE) -> None:
    """List the sites.

    Example: fedpca-coordinator sites
    """
    with _open(state) as opened:
        known = opened.registry.sites()
    if as_json:
        return print_json([asdict(site) for site in known])
    rows = [
        (site.name, site.state, f"{site.expires:%Y-%m-%d}", (site.key_id or "")[:16])
        for site in known
    ]
    print_table(("SITE", "STATE", "EXPIRES", "KEY"), rows)


@app.command()
def studies(as_json: AsJson = False, state: StateFolder = DEFAULT_STATE) -> None:
    """List the studies, newest first.

    Example: fedpca-coordinator studies
    """
    from fedpca_common.protocol.status import print_statuses

    with _open(state) as opened:
        statuses = opened.store.studies()
    if as_json:
        return print_json([status.as_dict() for status in statuses])
    print_statuses(statuses)


@app.command()
def delete(
    study: Annotated[str, typer.Argument(help="The study's name.")],
    force: Annotated[bool, typer.Option("--force", help="Delete it even if it is open.")] = False,
    state: StateFolder = DEFAULT_STATE,
) -> None:
    """Delete a study and its result for good, which frees its name.

    Example: fedpca-coordinator delete ancestry
    """
    with _open(state) as opened:
        opened.store.delete(study, even_open=force)
    print(f"Deleted {study}.")


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The backup file to write.")],
    state: StateFolder = DEFAULT_STATE,
) -> None:
    """Back up the keys, sites, studies and results. The daemon may be running.

    Example: fedpca-coordinator backup monday.zip
    """
    from fedpca_server.admin.backup import back_up

    _check_new_file(file)
    with _open(state) as opened:
        back_up(opened, file)
    print(f"Wrote {file}. It holds the authority's key, so keep it private.")
    print_next("to restore it", "fedpca-coordinator", "restore", file, "--state", "NEW_FOLDER")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file that `backup` wrote.")],
    state: StateFolder = DEFAULT_STATE,
) -> None:
    """Make a state folder from a backup.

    Example: fedpca-coordinator restore monday.zip --state /var/lib/fedpca
    """
    from fedpca_server.admin import backup

    made = backup.restore(file, state)
    print(f"Restored {state} as it was on {made:%Y-%m-%d at %H:%M} UTC.")
    print("Revoke again every site that was revoked since then, before you serve.")
    print_next("to review the sites", "fedpca-coordinator", "sites", *_state_flag(state))


def main() -> None:
    run(app)
