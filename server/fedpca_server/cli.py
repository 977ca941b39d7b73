"""`fedpca-coordinator`. Commands parse and print. They import the rest only when they run."""

import logging
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import platformdirs
import typer

from fedpca_common.commands import print_next, print_table, run
from fedpca_common.errors import InputError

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


def _state_flag(state: Path) -> list[object]:
    return [] if state == DEFAULT_STATE else ["--state", state]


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
    state: StateFolder = DEFAULT_STATE,
) -> None:
    """Serve until stopped. Open studies go on at the next start.

    Example: fedpca-coordinator serve --listen 0.0.0.0:7443
    """
    from fedpca_server.daemon import serve_until_signal
    from fedpca_server.state import State

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    with State(state) as opened:

        def ready(port: int) -> None:
            print(f"Listening on port {port}. Sites dial {opened.settings.address}.")
            command = ["invite", "SITE", "--out", "SITE.invite", *_state_flag(state)]
            print_next("in another terminal, for each site", "fedpca-coordinator", *command)

        serve_until_signal(opened, listen or f"[::]:{opened.settings.port}", ready)


@app.command()
def invite(
    site: SiteName,
    out: Annotated[Path, typer.Option(help="The invite file to write.")],
    days: Annotated[float, typer.Option(min=0, max=30, help="Days until it expires.")] = 3,
    state: StateFolder = DEFAULT_STATE,
) -> None:
    """Write a single-use invite for a site.

    Example: fedpca-coordinator invite oslo --out oslo.invite
    """
    from fedpca_server.state import State

    if out.exists() or not out.parent.is_dir():
        raise InputError(f"{out} exists, or its folder does not.", "Choose another --out.")
    with State(state) as opened:
        credentials = opened.invite(site, timedelta(days=days))
    credentials.save(out)
    print(f"Wrote {out}. It works once, until {credentials.holder.expires:%Y-%m-%d %H:%M} UTC.")
    print(f"Whoever holds it can enroll as {site}, so hand it over privately.")
    print_next(f"at {site}", "fedpca", "enroll", out)


@app.command()
def revoke(site: SiteName, state: StateFolder = DEFAULT_STATE) -> None:
    """Shut a site out at once, and void its invite.

    Example: fedpca-coordinator revoke oslo
    """
    from fedpca_server.state import State

    with State(state) as opened:
        opened.registry.revoke(site)
    print(f"Revoked {site}.")


@app.command()
def sites(state: StateFolder = DEFAULT_STATE) -> None:
    """List the sites.

    Example: fedpca-coordinator sites
    """
    from fedpca_server.state import State

    with State(state) as opened:
        rows = [
            (site.name, site.state, f"{site.expires:%Y-%m-%d}", (site.key_id or "")[:16])
            for site in opened.registry.sites()
        ]
    print_table(("SITE", "STATE", "EXPIRES", "KEY"), rows)


@app.command()
def studies(state: StateFolder = DEFAULT_STATE) -> None:
    """List the studies, newest first.

    Example: fedpca-coordinator studies
    """
    from fedpca_common.status import print_statuses
    from fedpca_server.state import State

    with State(state) as opened:
        print_statuses(opened.store.studies())


def main() -> None:
    run(app)
