"""The people whom --keep and --remove name."""

from collections.abc import Sequence

import polars as pl

from fedpca.readers.genotypes import text
from fedpca.readers.genotypes.options import GenotypeOptions


class Choice:
    """Each list is read once, since it may be a pipe."""

    def __init__(self, options: GenotypeOptions) -> None:
        self._keep, self._remove = _read(options.keep), _read(options.remove)

    def kept(self, people: pl.DataFrame) -> pl.Series:
        kept = ~self.removed(people)
        return kept if self._keep is None else kept & find(people, self._keep).is_not_null()

    def removed(self, people: pl.DataFrame) -> pl.Series:
        if self._remove is None:
            return pl.repeat(False, len(people), eager=True)
        return find(people, self._remove).is_not_null()

    def named(self, people: pl.DataFrame) -> pl.DataFrame:
        """People of a file with no families take their FID and IID from --keep, if it has both."""
        if self._keep is None or (people["FID"] != "0").any():
            return people
        listed = self._keep.select(pl.col("FID", "IID").gather(find(people, self._keep)))
        has_family = listed["FID"].is_not_null()
        return people.with_columns(own.zip_with(has_family, people[own.name]) for own in listed)


def _read(paths: Sequence[str]) -> pl.DataFrame | None:
    return pl.concat(map(text.read_ids, paths)) if paths else None


def find(people: pl.DataFrame, listed: pl.DataFrame) -> pl.Series:
    """Each person's line in a list of FID, IID and SID, or null.

    An FID or SID that either side lacks matches any. FID 0 is no FID, and a file with no families
    may name a person FID_IID, as PLINK exports them.
    """
    lines = listed.with_row_index("line").with_columns(pl.col("FID").replace("0", None))
    own = people.with_row_index("person")
    if (people["FID"] == "0").all():
        pasted = lines.with_columns(IID=pl.concat_str("FID", "IID", separator="_"))
        lines, own = pl.concat([lines, pasted]), own.drop("FID")
    fits = [pl.col(f"{name}_listed").eq(pl.col(name)).fill_null(True) for name in own.columns[1:]]
    pairs = own.join(lines.with_columns(IID_listed="IID"), "IID", suffix="_listed").filter(fits)
    first = pairs.group_by("person").agg(pl.col("line").min())
    return own.join(first, "person", "left", maintain_order="left")["line"]
