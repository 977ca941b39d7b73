"""methods.txt: a paragraph for a paper on a study of genotypes, with its sources."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from fedpca.model.result import Genetics, SiteFit
from fedpca_common.storage.files import atomic_file

_SOURCES = {
    "Fan et al. 2019": "Fan J, Wang D, Wang K, Zhu Z (2019). Distributed estimation of principal "
    "eigenspaces. Annals of Statistics 47:3009–3031.",
    "Lee et al. 2010": "Lee S, Zou F, Wright FA (2010). Convergence and prediction of principal "
    "component scores in high-dimensional settings. Annals of Statistics 38:3605–3629.",
    "Manichaikul et al. 2010": "Manichaikul A, Mychaleckyj JC, Rich SS, Daly K, Sale M, Chen WM "
    "(2010). Robust relationship inference in genome-wide association studies. Bioinformatics "
    "26:2867–2873.",
}
_DROPPED = {
    "alleles_differ": "whose alleles differed between cohorts",
    "ambiguous_indel": "indels whose reference allele was not known",
    "strand_ambiguous": "A/T and C/G variants of uncertain strand",
    "few_sites": "that too few cohorts had called",
    "missing_calls": "with over {plan.max_missing:.3g} of their calls missing",
    "rare": "that too few people carried to be shared safely",
    "monomorphic": "that were monomorphic",
    "low_frequency": "with a pooled minor-allele frequency below {plan.maf:g}",
    "site_artefact": "whose calls in one cohort did not fit its ancestry",
    "pruned": "by pooled LD pruning (r² > {plan.prune_r2:g} within {plan.prune_window} variants)",
    "long_range_ld": "in regions of long-range LD that were found from the data ({regions})",
}
_SET_ASIDE = {
    "duplicate": "as duplicates within a cohort",
    "relative": "as relatives of the second degree or closer within a cohort, by the KING-robust "
    "estimator (Manichaikul et al. 2010)",
    "related_across_sites": "as duplicates or relatives of people in another cohort",
}


def write_methods(folder: Path, fits: Sequence[SiteFit], genetics: Genetics) -> None:
    """`fits` are those of one site, or of all sites in a simulation."""
    text = " ".join([*_variants(fits, genetics), *_people(fits, genetics)])
    sources = [source for short, source in _SOURCES.items() if short in text]
    with atomic_file(folder / "methods.txt") as file:
        file.write("\n\n".join([text, *sources]).encode() + b"\n")


def _listed(counts: Mapping[str, object], words: Mapping[str, str], other: str) -> str:
    parts = [f"{counts[key]:,} {text}" for key, text in words.items() if key in counts]
    parts += [f"{count:,} {other}" for key, count in counts.items() if key not in words]
    return "; ".join(parts)


def _variants(fits: Sequence[SiteFit], genetics: Genetics) -> Iterator[str]:
    facts, plan = fits[0].facts, genetics.plan
    yield (
        f"Principal components were computed across {len(plan.sites)} cohorts with fedpca "
        f"{version('fedpca')}, without pooling individual genotypes."
    )
    yield (
        f"The cohorts shared {facts.shared_variants:,} biallelic autosomal variants, matched by "
        f"{'ID' if facts.matched_by == 'id' else 'position'} and alleles."
    )
    if facts.dropped:
        dropped = _listed(facts.dropped, _DROPPED, "for other reasons")
        regions = ", ".join(facts.long_range_ld or ())
        yield f"We removed {dropped.format(plan=plan, regions=regions)}."
    if plan.prune and "pruned" not in (facts.dropped or ()):
        yield f"No variant was removed {_DROPPED['pruned'].format(plan=plan)}."
    dosed = any(fit.genetics and fit.genetics.dosed for fit in fits)
    whose = "pooled" if plan.pooled else "cohort's own"
    yield (
        ("Genotypes, or dosages where a file had them," if dosed else "Genotypes")
        + f" at {facts.n_features:,} variants were scaled by √(2p(1−p)), with p the {whose} "
        "allele frequency, and centred on "
        + ("each cohort's own mean." if plan.within_site else "2p.")
    )
    leading = f"The leading {fits[0].scores.shape[1]} components of {facts.n_rows:,} people"
    if not plan.pooled:
        yield f"{leading} were estimated by averaging the cohorts' eigenspaces (Fan et al. 2019)."
        return
    start = ", from an average of the cohorts' eigenspaces (Fan et al. 2019)" * bool(
        facts.agreement
    )
    share = sum(facts.explained_variance_ratio or ())
    yield (
        f"{leading} were found from masked sums over the cohorts{start}, with a tolerance of "
        f"{plan.tol:g} on their relative residuals. They explain {share:.1%} of the variance."
    )


def _people(fits: Sequence[SiteFit], genetics: Genetics) -> Iterator[str]:
    facts, everyone = fits[0].facts, sum(len(fit.scores) for fit in fits)
    where = f"the {everyone:,} people " + ("of this cohort" if len(fits) == 1 else "of all cohorts")
    if facts.relatedness_line:
        yield (
            "Relatives across cohorts were sought in random-projection sketches of the genotypes, "
            f"at an estimated kinship above {facts.relatedness_line / 2:.3f}."
        )
    aside = Counter(reason for fit in fits for reason in fit.rows["reason"].tolist() if reason)
    if aside:
        yield (
            f"Of {where}, {aside.total():,} were left out of the fit: "
            f"{_listed(aside, _SET_ASIDE, 'to protect privacy')}. They were projected onto the "
            "components, with a correction for shrinkage (Lee et al. 2010)."
        )
    else:
        yield f"None of {where} was left out of the fit."
    if panel := fits[0].panel:
        labelled = sum(int((fit.rows["reference_label"] != "").sum()) for fit in fits)
        yield (
            f"A reference panel of {len(panel.groups):,} people in {len(set(panel.groups))} groups "
            f"({panel.name}) was projected, with a correction for shrinkage (Lee et al. 2010), and "
            f"{labelled:,} of {where} were assigned to a group with a probability of 0.9 or more."
        )
