"""Which features of their tables the sites have in common."""

from collections.abc import Callable
from dataclasses import dataclass, field

from fedpca_common.errors import InputError, some_of
from fedpca_common.feature_names import feature_keys
from fedpca_common.protocol.plan import Plan

# More columns than this are not all empty by chance.
MOST_UNSHARED = 1_000


@dataclass(frozen=True)
class Catalog:
    """What a site says of its table before any number leaves it.

    `named` is false where the names only count the columns. `subset` says that its format
    usually holds only some of the features.
    """

    features: list[str]
    named: bool
    subset: bool


@dataclass(frozen=True)
class FeatureMatch:
    """The study's features, in the first site's order and spelling, and whether they are names.

    `unshared` holds columns that stop the study if any site has values in them: for each name,
    a site that has it and one that lacks it. `notes` are for every site to read.
    """

    features: list[str]
    named: bool
    unshared: dict[str, tuple[str, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def agree_on_features(plan: Plan, catalog_of: Callable[[str], Catalog]) -> FeatureMatch:
    """Catalogs are read one at a time, so memory does not grow with the roster."""
    first = ""
    names: dict[str, str] = {}
    shared: set[str] = set()
    unshared: dict[str, tuple[str, str, str]] = {}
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
        own = dict(zip(feature_keys(catalog.features), catalog.features, strict=True))
        if not first:
            first, names, shared = site, own, set(own)
        shared &= own.keys()
        in_one_order &= list(own) == list(names)
        if len(unshared) <= MOST_UNSHARED:
            unshared |= {key: (name, first, site) for key, name in names.items() if key not in own}
            unshared |= {key: (name, site, first) for key, name in own.items() if key not in names}

    if unnamed:
        _check_positions(unnamed, widths, in_one_order)
        if not first:
            return FeatureMatch(catalog_of(unnamed[0]).features, False)
        note = (
            f"The columns at {some_of(unnamed)} have no names, so they were matched to the other "
            "sites' by position. The result is wrong if their order differs."
        )
        return FeatureMatch(list(names.values()), True, notes=[note])
    holders = {name: (site, lacking) for name, site, lacking in unshared.values()}
    if not shared:
        raise InputError(
            f"The sites have no column in common: {_difference(holders)}.",
            "One site may have the wrong file. It can join again with the right one.",
        )
    strict = plan.features == "same" or (plan.features == "auto" and not subset)
    features = [name for key, name in names.items() if key in shared]
    return FeatureMatch(features, True, holders if strict else {})


def columns_differ(unshared: dict[str, tuple[str, str]]) -> InputError:
    return InputError(
        f"The sites' columns differ: {_difference(unshared)}.",
        "Make them alike, as with --exclude, or cancel the study and create it with --features "
        "common. `fedpca check` shows whether a site reads such a column as text.",
    )


def _difference(unshared: dict[str, tuple[str, str]]) -> str:
    extra: dict[tuple[str, str], list[str]] = {}
    for name, sites in unshared.items():
        extra.setdefault(sites, []).append(name)
    return "; ".join(
        f"{site} has {some_of(names)}, which {lacking} lacks"
        for (site, lacking), names in list(extra.items())[:4]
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
