"""Refuses a table that seems to lie the wrong way, since its feature names would be people's."""

import re
from collections.abc import Sequence

from fedpca.readers.tables.options import TableOptions
from fedpca.readers.tables.table import Table
from fedpca_common.errors import InputError

_JUDGED = 200

_FEATURE_KIND = re.compile(
    r"(gene|feature|probe|variable|protein|analyte|metabolite|parameter|(bio)?marker|transcript"
    r"|measure|otu|asv|taxon|cpg)s?[ _.]?(id|name|symbol)?|id_ref",
    re.IGNORECASE,
)
_FEATURE_ID = re.compile(r"ENS[A-Z]*[GT][0-9]{11}.*|cg[0-9]{8}|rs[0-9]+|ILMN_[0-9]+|.*[0-9sx]_at")
_MEASUREMENT = re.compile(
    r"(age|sex|weight|height|bmi|pulse|heart.rate|systolic|diastolic|[sd]bp|temperature|glucose"
    r"|hba1c|chol(esterol)?|[hl]dl|triglycerides?|creatinine|urea|albumin|bilirubin|sodium"
    r"|potassium|calcium|ha?emoglobin|platelets|leu[ck]ocytes|[wr]bc|crp|ldh|ferritin|egfr"
    r"|a1bg|a1cf|a2m|aaas|aacs|actb|gapdh|tp53|tspan6|dpm1|samd11|noc2l|xkr4|sox17|mrpl15)"
    r"([ _(\[].*)?",
    re.IGNORECASE,
)
_PERSON = re.compile(
    r"(?i:(patient|pat|pt|subject|subj|participant|person|donor|mrn|case|sample)[ _#.-]*[0-9]+.*)"
    r"|P[0-9]{3,4}|(TCGA|GTEX)[-.].+|GSM[0-9]+.*|[SED]RR[0-9]+|(NA|HG)[0-9]{5}|\S+@\S+\.\S+"
    r"|(.*[_:])?[ACGT]{14,20}([-._].*)?|(Mrs?|Ms|Dr)\.? .+|[A-Z][^\W\d_]+, [A-Z][^\W\d_]+"
)


def check_orientation(table: Table, options: TableOptions) -> None:
    """With --id or --header the user has said which way it lies."""
    if not table.named or options.id or options.header:
        return
    features = table.features[:_JUDGED]
    column = None if table.labels is None else table.labels.to_series().head(_JUDGED)
    rows = [] if column is None else [(cell or "").strip() for cell in column]
    people = len(features) >= 5 and _count(_PERSON, features) >= 0.9 * len(features)
    measures = len(set(rows)) > 0.9 * len(rows) and (
        (column is not None and _FEATURE_KIND.fullmatch(column.name))
        or _count(_FEATURE_ID, rows) == len(rows)
        or _count(_MEASUREMENT, rows) >= max(2, min(3, len(rows) // 2))
    )
    if people or measures:
        seen = f"has a row for {rows[0][:40]!r} and " if measures else "has "
        raise InputError(
            f"{table.source} {seen}a feature {features[0][:40]!r}, so rows and columns seem to be "
            "swapped, and the IDs of samples would leave as feature names.",
            f"{'Leave out' if options.transpose else 'Pass'} --transpose. If these are the "
            "features' names, confirm it with --header.",
        )


def _count(pattern: re.Pattern[str], names: Sequence[str]) -> int:
    return sum(bool(pattern.fullmatch(name[:200])) for name in names)
