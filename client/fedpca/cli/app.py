"""Puts the commands together, and lays out their help."""

import gc
from typing import Any

import typer
from typer.core import TyperCommand

from fedpca.cli import graph_commands, local_commands, site_commands, upkeep_commands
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
for _group in (local_commands, site_commands, upkeep_commands, graph_commands):
    for _command in _group.app.registered_commands:
        _command.cls = _GroupedHelp
    app.add_typer(_group.app)


@app.callback()
def _start(context: typer.Context, version: Version = False) -> None:
    """The PCA of data that several institutions hold and may not pool.

    Example: fedpca demo
    """
    context.call_on_close(end_progress)


def main() -> None:
    # Full collections find little among the objects of the imported libraries. While those load,
    # and again at the exit, they would take a fifth of a short run.
    gc.set_threshold(*gc.get_threshold()[:2], 1_000)
    try:
        run(app)
    finally:
        gc.freeze()
