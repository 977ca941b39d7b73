"""A plan in plain words. A site answers only the rounds that these words list."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import import_module
from typing import Self

from fedpca.readers.dataset import Dataset
from fedpca_common.protocol.plan import Plan
from fedpca_common.protocol.rounds import Round
from fedpca_common.steps.order import rounds_of, steps_of


@dataclass(frozen=True)
class Consent:
    plan: Plan
    dataset: Dataset
    rounds: list[Round]

    @classmethod
    def of(cls, plan: Plan, dataset: Dataset) -> Self:
        return cls(plan, dataset, rounds_of(plan, dataset.kind))

    def leaving(self) -> list[str]:
        """A line for each round. The first features are shown, since a misread file errs there."""
        lines = []
        for round_ in self.rounds:
            often = f", up to {most} times" if (most := round_.most(self.plan)) > 1 else ""
            lines.append(
                f"  - {'masked' if round_.masked else 'readable'}{often}: {round_.discloses}"
            )
        listing = import_module(f"fedpca.steps.features.{self.dataset.kind}")
        features = listing.describe(self.plan, self.dataset)
        if bounds := self.plan.bounds:
            ranges = [f"{name[:60]!r} from {low:g} to {high:g}" for name, low, high in bounds[:8]]
            features += f" Cells are clipped to the plan's bounds: {', '.join(ranges)}"
            features += ", and more (`fedpca status --json`)." if bounds[8:] else "."
        return [*lines, features, "Rows, IDs, labels and scores stay here."]

    def text(self, site: str, notes: Sequence[str] = (), new_peers: Container[str] = ()) -> str:
        plan, dataset = self.plan, self.dataset
        deadline = datetime.fromtimestamp(plan.deadline, UTC)
        roster = [name + " (new)" * (name in new_peers) for name in plan.sites]
        lines = [
            f"Study {plan.name}: {self.purpose()}",
            f"Sites: {', '.join(roster)}. Deadline: {deadline:%Y-%m-%d %H:%M} UTC.",
            f"Site {site} has {dataset.n_rows:,} rows in {dataset.source}. This will leave it:",
            *self.terms(notes),
        ]
        return "\n".join(lines)

    def purpose(self) -> str:
        plan = self.plan
        scaling = "each site's own mean" if plan.within_site else "the pooled mean"
        scaling = "the geometric median" if plan.robust else scaling
        parts = [
            f"{plan.k} components by method {plan.method}",
            "non-negative" if plan.nonnegative else f"centred on {scaling}",
            plan.variable_features and f"on the {plan.variable_features:,} most variable features",
            plan.sparse and f"with at most {plan.sparse:,} features in each",
            (plan.standardize or plan.variable_features) and "standardized",
            plan.clusters and f"with clusters ({plan.clusters})",
            plan.map and "with a map",
        ]
        return ", ".join(part for part in parts if part) + "."

    def terms(self, notes: Sequence[str]) -> list[str]:
        """The part of the text that needs no roster, and so is known before a study."""
        steps = steps_of(self.plan, self.dataset.kind)
        told = [notice.tells for step in steps for notice in step.notices]
        return [
            *self.leaving(),
            *notes,
            *_cautions(self.plan),
            f"The other sites get the result, and: {'; '.join(told)}.",
            _guarantee(self.plan),
        ]


def _guarantee(plan: Plan) -> str:
    if not plan.epsilon:
        return "The result describes the pooled data, and can show that a known person took part."
    return (
        f"The study has differential privacy with ε = {plan.epsilon:g} and δ = {plan.delta:g}, for "
        "adding or removing one row, against the coordinator together with any one other site."
    )


def _cautions(plan: Plan) -> list[str]:
    if plan.epsilon:
        return [
            "Of what is masked, the coordinator can read only the noisy sum over all sites, and "
            "so the components."
        ]
    if not plan.masked:
        return [
            "The coordinator can read this site's basis. With it, someone who holds a person's "
            "data can tell that the person is at this site."
        ]
    cautions = [
        "Of what is masked, the coordinator can read only the sum over all sites, and it cannot "
        "read the components."
    ]
    if len(plan.sites) == 2:
        cautions.append(
            "With only two sites, the masks do not hide this site from the other one, which can "
            "subtract its own part from a sum."
        )
    return cautions
