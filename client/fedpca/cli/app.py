"""Puts the commands together: every `*_commands.py` beside this file brings its own."""

import pkgutil
from importlib import import_module

import typer

from fedpca import cli
from fedpca_common.commands import run

app = typer.Typer(
    help="The PCA of data that several institutions hold and may not pool.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for _module in pkgutil.iter_modules(cli.__path__):
    if _module.name.endswith("_commands"):
        app.add_typer(import_module(f"fedpca.cli.{_module.name}").app)


def main() -> None:
    run(app)
