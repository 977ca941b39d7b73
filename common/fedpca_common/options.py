"""Marks a dataclass field as a user's option, so that the CLI and the API share one definition."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True)
class Help:
    """Use as `Annotated[int, Help("...")]`. The flag defaults to the field's name."""

    text: str
    flags: tuple[str, ...] = ()
    metavar: str | None = None


def split_options(options: Mapping[str, Any], *groups: type) -> list[Any]:
    """Build each dataclass from the keywords that name its fields. Any other is a TypeError."""
    names = [{field.name for field in fields(group)} for group in groups]
    if unknown := set(options).difference(*names):
        raise TypeError(f"unknown options: {', '.join(sorted(unknown))}")
    return [
        group(**{name: options[name] for name in own & set(options)})
        for group, own in zip(groups, names, strict=True)
    ]
