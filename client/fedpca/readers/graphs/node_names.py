"""Numbers the names in an edge list. A name that is typed in two ways must not be two nodes."""

import numpy as np
import polars as pl

from fedpca.readers.graphs.listing import Listing
from fedpca.readers.graphs.objects import missing_node, number_nodes
from fedpca.readers.tables.notation import Notation
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError

_FULL_WIDTH = {chr(code + 0xFEE0): chr(code) for code in range(ord("!"), ord("~") + 1)}
_STRAIGHT = dict.fromkeys("\u2018\u2019\u02bc\u00b4`", "'") | dict.fromkeys("\u201c\u201d", '"')
# Leading zeros and a plus mark a code, such as 007 or a telephone number.
_WHOLE = r"^-?(0|[1-9][0-9,.' ]*)([.,]0*)?([eE][-+]?[0-9]+)?$"


def number_names(
    source: str, ends: pl.DataFrame, notation: Notation, similar: str
) -> tuple[list[str], Array, list[str]]:
    """The nodes, each end's position among them, and notes.

    Names go by length and then by text, so the order of the lines does not matter.
    """
    if (numbers := _plain_numbers(ends)) is not None:
        nodes, positions = number_nodes(numbers)
        return list(map(str, nodes)), positions, []
    codes = pl.concat(ends.get_columns()).cast(pl.Categorical(pl.Categories.random()))
    distinct = codes.unique()
    used, typed = (part.to_physical().to_numpy() for part in (distinct, codes))
    names = written = distinct.cast(pl.String).str.strip_chars()
    if similar != "keep":
        names = _one_spelling(written, notation)
        straight = names.str.replace_many(_STRAIGHT)
        # A name that is always typed with a curly mark keeps it.
        names = straight.zip_with(straight.is_duplicated(), names)
        loose = straight.str.to_lowercase().str.strip_suffix(".")
        if loose.n_unique() < names.n_unique():
            table = pl.DataFrame({"name": names, "loose": loose, "uses": np.bincount(typed)[used]})
            names = _commonest(source, table, similar)
    order = names.unique().to_frame("name").sort(pl.col("name").str.len_bytes(), "name")["name"]
    positions = np.zeros(used.max(initial=0) + 1, np.int32)
    positions[used] = names.cast(pl.Enum(order)).to_physical().to_numpy()
    notes = []
    if merged := written.n_unique() - len(order):
        example = names.filter((names != written) & names.is_duplicated()).min()
        notes.append(f"Spellings merged with another: {merged:,}, as of {str(example)[:60]!r}.")
    return order.to_list(), positions[typed].reshape(2, -1).T, notes


def as_in_a_file(source: str, listing: Listing, similar: str) -> Listing:
    """Edges from memory, with the same rules for their names. What is no text keeps its type."""
    text = pl.Series([str(node) for node in listing.nodes])
    ends = pl.DataFrame({"source": text[listing.sources], "target": text[listing.targets]})
    names, positions, notes = number_names(source, ends, Notation(), similar)
    if names[:1] == [""]:
        raise missing_node()
    typed = {str(node): node for node in listing.nodes if not isinstance(node, str)}
    nodes = [typed.get(name, name) for name in names]
    return Listing(
        nodes, positions[:, 0], positions[:, 1], listing.weights, [*notes, *listing.notes]
    )


def _plain_numbers(ends: pl.DataFrame) -> Array | None:
    """If each name is the only spelling of a number. Numbers are far quicker to match."""
    name = pl.all()
    padded = name.str.starts_with("+") | (name.str.starts_with("0") & (name != "0"))
    number = pl.when(~padded).then(name.cast(pl.UInt32, strict=False))
    for part in (ends[:100], ends):
        numbers = part.lazy().select(number).collect(engine="streaming")
        if not len(part) or any(numbers.null_count().row(0)):
            return None
    return numbers.to_numpy()


def _one_spelling(names: pl.Series, notation: Notation) -> pl.Series:
    """Names that read the same: accents, widths and spaces are the keyboard's choice."""
    if names.str.contains(r"[^ -~]|  ").any():
        names = (
            names.str.normalize("NFC").str.replace_many(_FULL_WIDTH).str.replace_all(r"\s+", " ")
        )
    if len(names) and names.str.contains(_WHOLE).all():
        # pandas writes 7 as 7.0 where a cell was empty, and NumPy as 7.000000e+00.
        parsed = notation.parse(names, 1)
        values = parsed.numbers[0]
        if not parsed.words.any() and (np.abs(values) < 2**53).all() and not (values % 1).any():
            return pl.Series(values.astype(np.int64)).cast(pl.String)
    return names


def _commonest(source: str, names: pl.DataFrame, similar: str) -> pl.Series:
    """Dl and dl are two genes, while Ann and ANN are one person. Only the user knows which."""
    if similar == "merge":
        commonest = pl.col("name").sort_by("uses", "name").last().over("loose")
        return names.select(commonest).to_series()
    alike = names.unique("name").filter(pl.col("loose").is_duplicated()).sort("loose", "name")
    raise InputError(
        f"{source} has the nodes {alike[0, 'name'][:60]!r} and {alike[1, 'name'][:60]!r}, whose "
        f"names differ only in case or a final period. Such groups of names: "
        f"{alike['loose'].n_unique():,}.",
        "If each is one node, pass --similar-names merge. If not, pass --similar-names keep.",
    )
