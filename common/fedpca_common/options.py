"""An option is one dataclass field. Its flag, its keyword and its checks all follow from that."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

from fedpca_common.errors import InputError


@dataclass(frozen=True)
class Help:
    """Use as `Annotated[int, Help("...")]`. The flag defaults to the field's name.

    `within` is the range of a number. `data` is the one kind of data that the option suits.
    """

    text: str
    flags: tuple[str, ...] = ()
    metavar: str | None = None
    within: tuple[float, float] | None = None
    data: str | None = None


@dataclass(frozen=True)
class Option:
    name: str
    type: Any
    default: Any
    help: Help

    @property
    def flags(self) -> tuple[str, ...]:
        return self.help.flags or ("--" + self.name.replace("_", "-"),)


@cache
def options_of(group: type) -> list[Option]:
    hints = get_type_hints(group, include_extras=True)
    return [
        Option(field.name, get_args(hint)[0], field.default, get_args(hint)[1])
        for field in fields(group)
        if hasattr(hint := hints[field.name], "__metadata__")
    ]


def check_range(flag: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{flag} is {value}.", f"Choose a value from {low:g} to {high:g}.")


def check_options(chosen: object) -> None:
    """Hold each option to its range or its choices."""
    group: type = type(chosen)
    for option in options_of(group):
        flag, value, choices = option.flags[0], getattr(chosen, option.name), get_args(option.type)
        if option.help.within and value is not None:
            check_range(flag, value, *option.help.within)
        if get_origin(option.type) is Literal and value not in choices:
            raise InputError(f"{flag} is {str(value)[:40]!r}.", f"Choose {' or '.join(choices)}.")


def split_options(options: Mapping[str, Any], *groups: type) -> list[Any]:
    """Build each dataclass from the keywords that name its fields. Any other is a TypeError."""
    names = [{field.name for field in fields(group)} for group in groups]
    if unknown := set(options).difference(*names):
        raise TypeError(f"unknown options: {', '.join(sorted(unknown))}")
    return [
        group(**{name: options[name] for name in own & set(options)})
        for group, own in zip(groups, names, strict=True)
    ]
