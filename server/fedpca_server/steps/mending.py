"""Finds the sites that can mend an error in the data, and holds the study for them."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

from fedpca_common.arrays import Arrays, pack_json, unpack_json, unpack_names
from fedpca_common.errors import InputError
from fedpca_common.feature_names import feature_keys
from fedpca_common.genetics import variants as lists
from fedpca_common.steps.mending import MEND
from fedpca_common.steps.order import rounds_of
from fedpca_server.steps.study import Request, Rounds, Study


class MisfitError(InputError):
    """An error that these `sites` can mend."""

    def __init__(self, cause: str, next_step: str, sites: Sequence[str]) -> None:
        super().__init__(cause, next_step)
        self.sites = sites


def hold(study: Study, error: InputError) -> Rounds[None]:
    """Returns at once if no site is at fault, or if totals have been summed."""
    if hasattr(study, "budget") or MEND not in rounds_of(study.plan, "table"):
        return
    if sites := error.sites if isinstance(error, MisfitError) else _at_fault(study):
        misfit = {"sites": list(sites), "cause": error.cause, "next_step": error.next_step}
        yield Request(MEND.name, {"misfit": pack_json(misfit)}, False, MEND.layout({}))


def _at_fault(study: Study) -> list[str]:
    sites, answer_of = study.plan.sites, study.introductions.answer_of
    if odd := _unlike({site: unpack_json(answer_of(site)["kind"]) for site in sites}):
        return odd
    if not study.summary.n_features:
        if unpack_json(answer_of(sites[0])["kind"]) == "table":
            return _unlike({site: _columns(answer_of(site)) for site in sites})
        return _strangers(study)
    # The features were agreed, and too few passed the strictest site's limits.
    limits = {s: [int(answer_of(s)[name]) for name in ("min_nonzero", "min_sites")] for s in sites}
    lowest = list(map(min, zip(*limits.values(), strict=True)))
    return [site for site in sites if limits[site] != lowest]


def _unlike(traits: Mapping[str, Hashable]) -> list[str]:
    """The sites that differ from the largest group, or all of them if two groups are as large."""
    (usual, most), *others = Counter(traits.values()).most_common(2)
    tied = any(count == most for _, count in others)
    return [site for site, trait in traits.items() if tied or trait != usual]


def _columns(answer: Arrays) -> int:
    return hash(frozenset(feature_keys(unpack_names(answer["features"]))))


def _strangers(study: Study) -> list[str]:
    """The sites that lack most of the variants which most sites have."""

    def places(site: str) -> set[int]:
        variants = lists.unpack_variants(study.introductions.answer_of(site)["variants"])
        return set(variants.select(lists.PLACE).to_series())

    sites = study.plan.sites
    holders = Counter(place for site in sites for place in places(site))
    usual = {place for place, count in holders.items() if count > len(sites) / 2}
    return [site for site in sites if len(places(site) & usual) <= len(usual) / 2]
