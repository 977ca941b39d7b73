"""Puts the commands together."""

import typer

from fedpca.cli import local_commands, site_commands
from fedpca_common.commands import run

app = typer.Typer(
    help="The PCA of data that several institutions hold and may not pool.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(local_commands.app)
app.add_typer(site_commands.app)


def main() -> None:
    run(app)
