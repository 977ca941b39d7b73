"""Which columns are features, and which are labels that stay at the site."""

import re
from collections.abc import Sequence
from enum import Enum

from fedpca.readers.tables.options import TableOptions
from fedpca_common.feature_names import named_like

_SUBJECT = "(patient|pat|subject|subj|sample|participant|person|case|record|study|row|specimen)"
_NUMBERED = "(nhs|hospital|chart|accession|encounter|admission|account|fall|patienten|dossier)"
_ID_WORDS = re.compile(
    rf"(.* )?(id|identifier|uid|uuid|guid|mrn|barcode)|id .*[a-z].*"
    rf"|(.* )?{_SUBJECT} ?(id|number|num|no|nr|code|name)|{_SUBJECT}|unnamed [0-9]+( [0-9]+)?"
    r"|index( level [0-9]+)?|iid|fid|eid|usubjid|ssn|zip( ?code)?|postcode|dob|row ?names"
    rf"|{_NUMBERED} ?(id|number|nummer|num|no|nr)|(tele)?phone( number| no)?|birth ?date"
    r"|(\w+ )?date|date .*"
)
# What `plink --recode A` writes before the variants.
_PLINK_RAW = ("FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE")


class Role(Enum):
    """Each value says why, for a person."""

    FEATURE = "feature"
    NAMED_ID = "label (named like an ID)"
    INDEX = "label (an index)"
    CODE = "label (digits with leading zeros)"
    DATE = "label (dates as a spreadsheet counts them)"
    TEXT = "label (text)"
    CHOSEN = "label (--id)"
    CATEGORY = "label, and a feature for each level (--categorical)"
    EXCLUDED = "left out (--exclude)"
    BLANK = "left out (no name and no cells)"

    @property
    def is_label(self) -> bool:
        return self not in (Role.FEATURE, Role.EXCLUDED, Role.BLANK)


def is_id_name(name: str) -> bool:
    """id, patient_id, PatientID and Sample Number are. ID1, lipid and sample_weight are not."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("#", " no ").casefold()
    return bool(_ID_WORDS.fullmatch(" ".join(re.findall(r"[^\W_]+", spaced[:200]))))


def chosen_roles(names: Sequence[str], options: TableOptions) -> dict[int, Role]:
    """What the options say of these columns."""
    choices = (
        (options.numeric, Role.FEATURE),
        (options.id, Role.CHOSEN),
        (options.exclude, Role.EXCLUDED),
    )
    return {j: role for wanted, role in choices for js in named_like(wanted, names) for j in js}


def roles_by_name(names: Sequence[str], options: TableOptions) -> list[Role | None]:
    """None where the cells must decide."""
    chosen = chosen_roles(names, options)
    if tuple(names[: len(_PLINK_RAW)]) == _PLINK_RAW:
        chosen = dict.fromkeys(range(len(_PLINK_RAW)), Role.NAMED_ID) | chosen

    def role(j: int, name: str) -> Role | None:
        if not name.strip():
            return Role.INDEX
        # In a transposed file the columns are samples, which any name may suit.
        by_name = is_id_name(name) and not (options.transpose and j)
        return chosen.get(j, Role.NAMED_ID if by_name else None)

    return [role(j, name) for j, name in enumerate(names)]
