"""The commands that keep a site in working order."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import fedpca
from fedpca.cli.options import HomeFolder
from fedpca.site.home import DEFAULT_HOME
from fedpca_common.commands import AsJson, print_json, print_next, print_table
from fedpca_common.errors import error_for

app = typer.Typer()


@app.command()
def doctor(
    invite: Annotated[
        Path | None, typer.Option(help="Check the way with this invite, before enrolling.")
    ] = None,
    as_json: AsJson = False,
    home: HomeFolder = DEFAULT_HOME,
) -> None:
    """Find out why the coordinator cannot be reached, and what to do about it.

    Example: fedpca doctor
    """
    from fedpca.site.doctor import diagnose
    from fedpca_common.crypto.certificates import INVITE
    from fedpca_common.crypto.credentials import Credentials

    findings = []
    for finding in diagnose(
        Credentials.load(invite, INVITE) if invite else fedpca.Site(home).credentials
    ):
        findings.append(finding)
        if not as_json:
            verdict = "FAILED" if finding.status else f"ok: {finding.detail}"
            print(f"{finding.check:<12} {verdict}", flush=True)
    if as_json:
        print_json([{**asdict(finding), "ok": not finding.status} for finding in findings])
    if (last := findings[-1]).status:
        raise error_for(last.status, last.detail, last.remedy)


@app.command()
def peers(as_json: AsJson = False, home: HomeFolder = DEFAULT_HOME) -> None:
    """Show this site's identity key, and those that it trusts for its peers. It works offline.

    Example: fedpca peers
    """

    site = fedpca.Site(home)
    own = site.credentials.holder.key_id
    if as_json:
        return print_json({"site": site.name, "key": own, "peers": site.peers()})
    print_table(("SITE", "KEY"), [(f"{site.name} (this site)", own), *site.peers().items()])
    print_next("at each peer, if this site's key has changed", "fedpca", "trust", site.name, own)


@app.command()
def trust(
    site: Annotated[str, typer.Argument(help="The peer's name.")],
    key: Annotated[str, typer.Argument(help="Its key, from `fedpca peers` at that site.")],
    home: HomeFolder = DEFAULT_HOME,
) -> None:
    """Trust this identity key for a peer, and no other. Get it from the peer, not the operator.

    Example: fedpca trust lyon 5f2c...e1
    """

    fedpca.Site(home).trust(site, key)
    print(f"This site now trusts that key for {site}, and no other.")
