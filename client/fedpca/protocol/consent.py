"""A plan in plain words: what will leave the site, and who can read it."""

from datetime import UTC, datetime

from fedpca.dataset import Dataset
from fedpca_common.linalg.eigensolver import block_width, narrow_limit
from fedpca_common.plan import Plan


def method_disclosures(plan: Plan) -> list[str]:
    key = ", and a signed public key for the masks" if plan.masked else ""
    return [*_numbers(plan), f"readable: the kind of its data, its limit on rare values{key}"]


def _numbers(plan: Plan) -> list[str]:
    basis = f"its own top {plan.k} directions (its basis)"
    if plan.method == "one-shot":
        return [f"{'masked' if plan.encrypt else 'readable'}: {basis} and its row count"]
    products = (
        f"masked: up to {plan.max_rounds} products of its scatter matrix with "
        f"{block_width(plan.k)} vectors or, with {narrow_limit(plan.k)} features "
        "or fewer, that matrix itself"
    )
    if plan.method == "exact":
        return [products]
    return [
        "masked: whether it objects to using its basis",
        f"masked: {basis} if its limits allow, and one product that checks the average",
        products,
    ]


def _cautions(plan: Plan) -> list[str]:
    if not plan.masked:
        return [
            "The coordinator can read this site's basis. With it, someone who holds a person's "
            "data can tell that the person is at this site."
        ]
    cautions = ["Of what is masked, the coordinator can read only the sum over all sites."]
    if len(plan.sites) == 2:
        cautions.append(
            "With only two sites, the masks do not hide this site from the other one, which can "
            "subtract its own part from a sum."
        )
    return cautions


def describe_plan(plan: Plan, site: str, dataset: Dataset) -> str:
    scaling = "each site's own mean" if plan.within_site else "the pooled mean"
    deadline = datetime.fromtimestamp(plan.deadline, UTC)
    lines = [
        f"Study {plan.name}: {plan.k} components by method {plan.method}, centred on {scaling}"
        + (", standardized." if plan.standardize else "."),
        f"Sites: {', '.join(plan.sites)}. Deadline: {deadline:%Y-%m-%d %H:%M} UTC.",
        f"Site {site} has {dataset.n_rows:,} rows in {dataset.source}. This will leave it:",
        *(f"  - {item}" for item in dataset.disclosures(plan) + method_disclosures(plan)),
        "Rows, IDs, labels and scores stay here.",
        *_cautions(plan),
        "The other sites get the result, the shared feature names and the pooled row count"
        + ("." if plan.method == "one-shot" else ", means and variances."),
        "The result describes the pooled data, and can show that a known person took part.",
    ]
    return "\n".join(lines)
