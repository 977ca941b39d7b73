"""Options that several commands share."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from fedpca.site.home import DEFAULT_HOME
from fedpca_common.options import options_of

_Command = TypeVar("_Command", bound=Callable[..., None])

HomeFolder = Annotated[
    Path, typer.Option("--home", envvar="FEDPCA_HOME", help="The site's home folder.")
]
StudyName = Annotated[str, typer.Argument(help="The study's name.")]
OutFolder = Annotated[Path, typer.Option("--out", help="The folder for the result.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Agree without being asked.")]


def home_flag(home: Path) -> list[object]:
    return [] if home == DEFAULT_HOME else ["--home", home]


def take_options(options: dict[str, Any], group: type) -> dict[str, Any]:
    """Remove one dataclass's keywords from a command's `**options`, and return them."""
    taken = {field.name: options.pop(field.name) for field in fields(group)}
    group(**taken)  # A bad one is refused before the work.
    return taken


def _heading(group: type, name: str) -> str:
    """Where --help lists an option: under the class that declares it, as in "Table options"."""
    owner = next(base for base in group.__mro__ if name in inspect.get_annotations(base))
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", owner.__name__).capitalize()
    return "Reading options" if words == "Shared options" else words


def with_options(*groups: type) -> Callable[[_Command], _Command]:
    """Give a command that takes `**options` one flag for each field of these dataclasses."""

    def decorate(command: _Command) -> _Command:
        own = inspect.signature(command).parameters.values()
        parameters = [parameter for parameter in own if parameter.kind != parameter.VAR_KEYWORD]
        for group in groups:
            for item in options_of(group):
                # Typer takes a repeated flag only as a list.
                kind: Any = list[str] if item.type == Sequence[str] else item.type
                kind = Path | None if item.name == "bounds" else kind
                option = typer.Option(
                    *item.flags,
                    help=item.help.text,
                    metavar=item.help.metavar,
                    rich_help_panel=_heading(group, item.name),
                )
                parameters.append(
                    inspect.Parameter(
                        item.name,
                        inspect.Parameter.KEYWORD_ONLY,
                        default=item.default,
                        annotation=Annotated[kind, option],
                    )
                )
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        command.__dict__["__signature__"] = inspect.Signature(parameters)
        return command

    return decorate
