"""How a step, its rounds and its notices are declared.

A round asks every site one question. What a site will answer, the text to which it consents, its
audit log, its report and the protocol page all come from the round's one declaration. A notice
needs no answer: it tells the sites something that later rounds build on, and travels with the next
question.

Arrays are declared like "u8[d,k]": an element type of the wire and a shape. A name in the shape is
a size that the study settles. The type "short" stands for "i1" or "i2".
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fedpca_common.arrays import Array, Arrays
from fedpca_common.errors import ProtocolError
from fedpca_common.protocol.plan import Plan
from fedpca_common.transport.parcel import Layout, Spec, describe, layout_of

_WIDTHS = {"short": ("i1", "i2")}


def _parse(declared: str) -> tuple[str, list[str]]:
    dtype, _, shape = declared.removesuffix("]").partition("[")
    return dtype, shape.split(",") if shape else []


def _fits(arrays: Arrays, declared: Mapping[str, str]) -> bool:
    sizes: dict[str, int] = {}
    if arrays.keys() != declared.keys():
        return False
    for name, spec in layout_of(arrays).items():
        dtype, shape = _parse(declared[name])
        if spec.dtype not in _WIDTHS.get(dtype, (dtype,)) or len(shape) != len(spec.shape):
            return False
        for symbol, size in zip(shape, spec.shape, strict=True):
            if size != (int(symbol) if symbol.isdecimal() else sizes.setdefault(symbol, size)):
                return False
    return True


@dataclass(frozen=True, eq=False)
class Round:
    """`discloses` says in plain words what the answer holds. `most` is how often it may be asked.

    Of a `masked` round the coordinator can read only the sum over all sites.
    """

    name: str
    discloses: str
    answer: Mapping[str, str]
    question: Mapping[str, str] = field(default_factory=dict)
    masked: bool = True
    most: Callable[[Plan], int] = lambda _: 1
    #: Whether the answer depends on what is in the rows. Until one does, a study can start again.
    describes_rows: bool = True

    def layout(self, sizes: Mapping[str, Any]) -> Layout | None:
        """The answer's exact form, or None if the sites choose a size."""
        layout = {}
        for name, declared in self.answer.items():
            dtype, symbols = _parse(declared)
            shape = [int(size) if size.isdecimal() else sizes.get(size, -1) for size in symbols]
            if -1 in shape:
                return None
            layout[name] = Spec(dtype, tuple(shape))
        return layout

    def check(self, arrays: Arrays, *, answered: bool) -> None:
        """Refuse a question or an answer that holds anything but what is declared."""
        if not _fits(arrays, self.answer if answered else self.question):
            raise ProtocolError(
                f"The {'answer' if answered else 'question'} of the round {self.name} holds "
                f"{describe(layout_of(arrays))!r}, which the plan does not allow."
            )


@dataclass(frozen=True)
class Notice:
    name: str
    tells: str

    def label(self, arrays: Arrays) -> dict[str, Array]:
        return {f"{self.name}/{name}": array for name, array in arrays.items()}


@dataclass(frozen=True)
class Step:
    """`module` is FOLDER.FILE, under both `fedpca.steps` and `fedpca_server.steps`.

    A step that is `local` has no part at the coordinator.
    """

    module: str
    rounds: tuple[Round, ...] = ()
    notices: tuple[Notice, ...] = ()
    local: bool = False


def split_notices(arrays: Arrays) -> tuple[dict[str, dict[str, Array]], dict[str, Array]]:
    """Part a question's arrays into its notices, in order, and the question itself."""
    notices: dict[str, dict[str, Array]] = {}
    for label, array in arrays.items():
        kind, _, name = label.rpartition("/")
        notices.setdefault(kind, {})[name] = array
    question = notices.pop("", {})
    return notices, question
