"""Which features of their tables the sites have in common."""

from collections.abc import Callable
from dataclasses import dataclass

from fedpca_common.errors import InputError, some_of
from fedpca_common.features import feature_key
from fedpca_common.plan import Plan


@dataclass(frozen=True)
class Catalog:
    """What a site says of its table before any number leaves it.

    `named` is false where the names only count the columns. `subset` says that its format
    usually holds only some of the features. `min_nonzero` is its limit on rare values.
    `empty` are the positions of its columns that have no value. Such a column may hold text at
    another site, where it is then no feature, so it makes no difference.
    """

    features: list[str]
    named: bool
    subset: bool
    min_nonzero: int
    empty: frozenset[int] = frozenset()


def agree_on_features(plan: Plan, catalog_of: Callable[[str], Catalog]) -> tuple[list[str], bool]:
    """The study's features, in the first site's order and spelling, and whether they are names.

    Catalogs are read one at a time, so memory does not grow with the roster.
    """
    first = ""
    names: dict[str, str] = {}
    shared: set[str] = set()
    difference = ""
    # By key: the first site that has values for a feature, with its name, and the first without.
    held: dict[str, tuple[str, str]] = {}
    lacked: dict[str, str] = {}
    in_one_order, subset = True, False
    widths: dict[str, int] = {}
    unnamed: list[str] = []
    for site in plan.sites:
        catalog = catalog_of(site)
        widths[site] = len(catalog.features)
        subset |= catalog.subset
        if not catalog.named:
            unnamed.append(site)
            continue
        own = {feature_key(name): name for name in catalog.features}
        empty = {feature_key(catalog.features[index]) for index in catalog.empty}
        if not first:
            first, names, shared = site, own, set(own)
        shared &= own.keys()
        in_one_order &= list(own) == list(names)
        if not difference:
            lacked = dict.fromkeys(names.keys() - own.keys(), site) | lacked
            lacked = dict.fromkeys(own.keys() - names.keys(), first) | lacked
            held.update(
                (key, (site, own[key])) for key in own if key not in held and key not in empty
            )
            difference = _difference(held, lacked)

    if unnamed:
        _check_positions(unnamed, widths, in_one_order)
        return (list(names.values()), True) if first else (catalog_of(unnamed[0]).features, False)
    if difference and (plan.features == "same" or (plan.features == "auto" and not subset)):
        raise InputError(
            f"The sites' columns differ: {difference}.",
            "Make them alike, or create the study with --features common.",
        )
    if not shared:
        raise InputError(f"The sites have no column in common: {difference}.", "Make them alike.")
    return [name for key, name in names.items() if key in shared], True


def _difference(held: dict[str, tuple[str, str]], lacked: dict[str, str]) -> str:
    extra: dict[tuple[str, str], list[str]] = {}
    for key, (site, name) in held.items():
        if key in lacked:
            extra.setdefault((site, lacked[key]), []).append(name)
    return "; ".join(
        f"{site} has {some_of(names)}, which {lacking} lacks"
        for (site, lacking), names in extra.items()
    )


def _check_positions(unnamed: list[str], widths: dict[str, int], in_one_order: bool) -> None:
    cause = f"The columns at {some_of(unnamed)} have no names, so they match by position, but "
    if len(set(widths.values())) > 1:
        examples = {width: site for site, width in widths.items()}
        counts = ", ".join(f"{site} has {width:,}" for width, site in examples.items())
        raise InputError(
            f"{cause}the numbers of columns differ: {counts}.",
            "Give every file the same columns, or a header.",
        )
    if not in_one_order:
        raise InputError(
            f"{cause}the other sites' columns differ in name or order.", "Give every file a header."
        )
