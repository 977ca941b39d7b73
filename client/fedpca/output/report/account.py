"""A study's summary in plain words, for the report and the terminal."""

from collections.abc import Iterator, Mapping
from decimal import ROUND_UP, Context
from typing import Any

from fedpca_common.errors import some_of
from fedpca_common.protocol.plan import METHODS

Summary = Mapping[str, Any]

# Below this agreement, the sites' own components differ too much for their average to mean much.
_FAIR_AGREEMENT = 0.8

_REASONS = {
    "few_sites": "too few sites have a value",
    "rare": "the same in all rows, or in all but a few",
    "constant": "the same in all rows",
    "not_shared": "not at every site",
    "not_autosomal": "not on an autosome",
    "monomorphic": "only one allele occurs",
    "strand_ambiguous": "A/T or C/G, where the sites' strands differ",
    "alleles_differ": "the sites' alleles differ",
    "missing_calls": "too many missing calls",
    "low_frequency": "minor-allele frequency below --maf",
    "ambiguous_indel": "an indel whose REF allele some file does not know",
    "site_artefact": "one site's calls do not fit its people's ancestry",
    "long_range_ld": "in a region of long-range LD",
    "excluded": "--exclude",
    "not_extracted": "not listed by --extract",
    "multi_allelic": "more than two alleles",
    "duplicate": "listed twice",
    "not_variable": "not among the most variable",
    "pruned": "in LD with a variant that was kept",
}
_LEFT_OUT = {
    "people": ("row", "left out by --keep or --remove"),
    "excluded": ("column", "left out by --exclude"),
    "labels": ("column", "kept at the site as IDs or labels, and not used"),
    "rare_levels": ("cell", "of --categorical taken as missing, since few people share the level"),
}
_SET_ASIDE = {
    "stands_alone": "so unusual that a sum would show it",
    "duplicate": "a repeat of another row",
    "relative": "a close relative of another",
    "related_across_sites": "a duplicate or close relative of a row at another site",
    "ledger": "so that no earlier study differs in only a few rows",
}
_MOST_NAMED = 12


def size_text(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} GB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def is_average(summary: Summary) -> bool:
    """Whether the result is only the average of the sites' own components."""
    return not METHODS[summary["method"]].pooled


def verdict(summary: Summary) -> str:
    """One sentence on what the result is, and how far to trust it."""
    kind = (summary.get("decomposition") or "principal").replace("nonn", "non-n")
    what = (
        f"{counted(summary['k'], f'{kind} component')} of {summary['n_rows']:,} rows and "
        f"{counted(summary['n_features'], 'feature')} at {len(summary['sites'])} sites"
    )
    if privacy := summary.get("privacy"):
        return _private_verdict(what.replace(" of ", " of about ", 1), privacy)
    if is_average(summary):
        return f"{what}, averaged from the sites' own in one shot: {_one_shot_trust(summary)}."
    if (error := summary.get("relative_error")) is not None:
        return f"{what}, which give the pooled rows with a relative error of {error:.3g}."
    if kind == "sparse":
        return f"{what}, which hold {sum(summary['explained_variance_ratio']):.1%} of the variance."
    target = f"the {'spherical ' * (kind == 'robust')}PCA of the pooled rows"
    if summary["centering"] != "pooled":
        target += " with each site centred on its own mean"
    if summary.get("refills"):
        target += ", whose missing cells are filled from the components,"
    if (bound := summary["proven_sin_theta"]) is not None:
        bound = float(Context(2, ROUND_UP).create_decimal(bound))
        return f"{what}, proven to lie within sin θ ≤ {bound:g} of {target} (0 is the same)."
    if residuals := summary["residuals"]:
        if summary.get("component_residuals"):
            residuals = [max(summary["component_residuals"])]
        if summary.get("unfinished"):
            return f"Unfinished: an estimate of {what}, with residuals up to {residuals[-1]:.1e}."
        return f"{what}, equal to {target} up to a relative residual of {residuals[-1]:.1e}."
    return f"{what}, equal to {target} up to rounding."


def _private_verdict(what: str, privacy: Summary) -> str:
    clear, k = sum(privacy["above_noise"]), len(privacy["above_noise"])
    which = {0: "No component stands", 1: "PC1 stands"}.get(clear, f"PC1 to PC{clear} stand")
    advice = f"; do not rely on {'the rest' if clear else 'them'}" * (clear < k)
    return (
        f"{what}, with differential privacy (ε = {privacy['epsilon']:g}, "
        f"δ = {privacy['delta']:g}). {which} above the added noise{advice}."
    )


def _one_shot_trust(summary: Summary) -> str:
    weak = [
        f"PC{number}"
        for number, agreement in enumerate(summary["agreement"], 1)
        if agreement < _FAIR_AGREEMENT
    ]
    if not weak:
        return "the sites agree on them, but they show only the variation within sites"
    which = ", ".join(weak[:3]) + (f" and {len(weak) - 3} more" if len(weak) > 3 else "")
    return (
        f"they show only the variation within sites, and the sites disagree on {which}, "
        "so do not rely on " + ("it" if len(weak) == 1 else "those")
    )


def findings(*summaries: Summary) -> list[str]:
    """The messages of a study's findings and of its sites' own, each once."""
    return list(dict.fromkeys(f["message"] for each in summaries for f in each.get("findings", ())))


_MISSING: dict[str | None, str] = {
    "mean": "They were filled with the feature's mean.",
    "model": "Scores are fitted to each row's observed cells.",
}


def omissions(part: Summary) -> Iterator[str]:
    """What was dropped or filled in, from a summary or from its entry "site"."""
    for reason, what in (part.get("left_out") or {}).items():
        noun, sentence = _LEFT_OUT[reason]
        if isinstance(what, list):
            yield f"{counted(len(what), noun)} {sentence}: {some_of(what, _MOST_NAMED)}."
        else:
            yield f"{counted(what, noun)} {sentence}."
    for reason, count in (part.get("set_aside") or {}).items():
        why = _SET_ASIDE.get(reason, reason.replace("_", " "))
        yield f"{counted(count, 'row')} set aside, and in no sum ({why})."
    drops = {key: part[key] for key in _REASONS if key in part} | (part.get("dropped") or {})
    for reason, dropped in drops.items():
        if dropped:
            listed = isinstance(dropped, list)
            yield (
                f"{counted(len(dropped) if listed else dropped, 'feature')} left out "
                f"({_REASONS.get(reason, reason.replace('_', ' '))})"
                + (f": {some_of(dropped)}." if listed else ".")
            )
    if count := part.get("flipped"):
        yield f"{counted(count, 'variant')} had the strand flipped, to match the other sites."
    if cells := part.get("imputed_cells"):
        yield f"{counted(cells, 'cell')} missing. {_MISSING.get(part.get('missing'), '')}".strip()
