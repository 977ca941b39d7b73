"""Reproduces Fan, Wang, Wang and Zhu (2019) with this project's own studies, and draws the result.

Rows are N(0, diag(λ, λ/2, λ/4, 1, …, 1)), K is 3, and the error is ‖ÛÛᵀ − UUᵀ‖_F. Every estimate
but the pooled one is a whole `fedpca.simulate` study. Run `python -m benchmarks.paper`.
"""

from dataclasses import dataclass, replace

import matplotlib.pyplot as plt
import numpy as np

import fedpca
from benchmarks.harness import ROOT

K = 3
REPEATS = 4


@dataclass(frozen=True)
class Setting:
    d: int = 100
    m: int = 6
    n: int = 1_000
    strength: float = 50.0

    @property
    def gap(self) -> float:
        return self.strength / 4 - 1

    def draw(self, rng: np.random.Generator) -> list[np.ndarray]:
        scale = np.sqrt(np.r_[self.strength / 2.0 ** np.arange(K), np.ones(self.d - K)])
        return [rng.standard_normal((self.n, self.d)) * scale for _ in range(self.m)]


SWEEPS = {
    "d": ("features d", 0.5, [Setting(d=d) for d in (50, 100, 200, 400, 800)]),
    "m": ("sites m", -0.5, [Setting(m=m) for m in (3, 6, 12, 24)]),
    "n": ("rows per site n", -0.5, [Setting(n=n) for n in (250, 500, 1_000, 2_000, 4_000)]),
    "gap": ("eigengap", -0.5, [Setting(strength=s) for s in (50, 100, 200, 400, 800)]),
}


def estimate(parts: list[np.ndarray], method: str) -> np.ndarray:
    if method == "pooled":
        return fedpca.PCA(K).fit(np.vstack(parts)).components_.T
    # The paper's sites use a basis however few rows they have.
    limits = {"max_leverage": 1.0} if method == "one-shot" else {}
    return fedpca.simulate(parts, k=K, method=method, **limits).components


def errors(setting: Setting, methods: tuple[str, ...], repeats: int = REPEATS) -> np.ndarray:
    """The mean error of each method, on the same draws."""
    rng = np.random.default_rng([setting.d, setting.m, setting.n, int(setting.strength)])
    found = []
    for _ in range(repeats):
        parts = setting.draw(rng)
        # U is the first K axes, so ‖ÛÛᵀ − UUᵀ‖² is twice the weight of Û on the others.
        found.append([np.sqrt(2) * np.linalg.norm(estimate(parts, m)[K:]) for m in methods])
    return np.mean(found, axis=0)


def _save(figure: plt.Figure, name: str) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    (ROOT / "docs/images").mkdir(exist_ok=True)
    figure.savefig(ROOT / "docs/images" / name, dpi=100)


def rates() -> None:
    figure, panels = plt.subplots(1, 4, figsize=(10, 2.8), sharey=True, layout="constrained")
    for axes, (name, (label, theory, settings)) in zip(panels, SWEEPS.items(), strict=True):
        x = np.array([getattr(setting, name) for setting in settings])
        y = np.array([errors(setting, ("one-shot",))[0] for setting in settings])
        slope, intercept = np.polyfit(np.log(x), np.log(y), 1)
        print(f"slope on log {label}: {slope:+.3f} (theory {theory:+.1f})")
        if abs(slope - theory) > 0.05:
            raise SystemExit("The slope is more than 0.05 from the theory.")
        axes.loglog(x, np.exp(intercept) * x**slope, color="#999999")
        axes.loglog(x, y, "o", color="#0072B2")
        axes.set(xlabel=label, title=f"slope {slope:+.2f} (theory {theory:+.1f})")
        axes.set_xticks(x, [f"{value:g}" for value in x])
        axes.set_yticks([0.02, 0.05, 0.1], ["0.02", "0.05", "0.1"])
        axes.minorticks_off()
    panels[0].set_ylabel("error of one-shot")
    _save(figure, "rates.png")


def splitting() -> None:
    """6,000 rows in all, with a weaker signal, over more and more sites."""
    methods, counts = ("one-shot", "auto", "pooled"), (3, 10, 30, 100, 300)
    base = Setting(d=200, strength=20)
    table = np.array([errors(replace(base, m=m, n=6_000 // m), methods, 2) for m in counts])
    for m, row in zip(counts, table, strict=True):
        print(f"{m} sites: " + ", ".join(f"{a} {b:.4f}" for a, b in zip(methods, row, strict=True)))
    figure, axes = plt.subplots(figsize=(5.5, 3.2), layout="constrained")
    axes.semilogx(counts, table[:, 0], "o-", color="#D55E00", label="one-shot")
    axes.semilogx(counts, table[:, 1], "o", color="#0072B2", label="auto (default)")
    axes.semilogx(counts, table[:, 2], "-", color="#999999", label="pooled PCA", zorder=1)
    axes.set(xlabel="sites that share 6,000 rows", ylabel="error", ylim=(0, None))
    axes.set_xticks(counts, map(str, counts))
    axes.minorticks_off()
    axes.legend(frameon=False)
    _save(figure, "splitting.png")


def main() -> None:
    rates()
    one_shot, pooled = errors(Setting(d=400, m=15, n=2_000), ("one-shot", "pooled"))
    print(f"d=400, λ=50, 15 sites of 2,000 rows: one-shot {one_shot:.4f}, pooled {pooled:.4f}")
    splitting()


if __name__ == "__main__":
    main()
