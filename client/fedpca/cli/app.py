"""Puts the commands together: every `*_commands.py` beside this file brings its own."""

import pkgutil
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperCommand

from fedpca import cli
from fedpca.cli.terminal import end_progress
from fedpca_common.commands import Version, run


class _GroupedHelp(TyperCommand):
    """Lists options under their headings. Typer does so only in boxes, which are slow to load."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                usual = f"{parameter.param_type_name.capitalize()}s"
                heading = getattr(parameter, "rich_help_panel", None) or usual
                sections.setdefault(heading, []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _module in pkgutil.iter_modules(cli.__path__):
    if _module.name.endswith("_commands"):
        _commands = import_module(f"fedpca.cli.{_module.name}").app
        for _command in _commands.registered_commands:
            _command.cls = _GroupedHelp
        app.add_typer(_commands)


@app.callback()
def _start(
    context: typer.Context,
    version: Version = False,
) -> None:
    """The PCA of data that several institutions hold and may not pool.

    Example: fedpca demo
    """
    context.call_on_close(end_progress)


def main() -> None:
    run(app)
