"""The sheet for a privacy officer, before there is a study."""

from dataclasses import replace
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from typing import Any

from fedpca.api.inspection import draft_plan
from fedpca.output.report import privacy_sheet
from fedpca.readers.dataset import Dataset
from fedpca.steps.consent import Consent
from fedpca.steps.guards.aside import count_reasons, reasons_of
from fedpca.steps.limits import SiteLimits
from fedpca.steps.study import Study
from fedpca_common.errors import InputError
from fedpca_common.protocol.plan import StudyOptions
from fedpca_common.steps.order import steps_of
from fedpca_common.storage.files import atomic_file


def write_sheet(
    path: Path, dataset: Dataset, options: StudyOptions, limits: SiteLimits, *, overwrite: bool
) -> None:
    """Only an earlier sheet is ever replaced, so a slip cannot cost the data."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"{path} cannot be the sheet.", "Name a file such as privacy.html.")
    if path.exists() and not privacy_sheet.is_sheet(path):
        raise InputError(f"{path} exists, and is not an earlier sheet.", "Choose another --out.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists.", "Choose another --out, or pass --overwrite.")
    dataset = dataset.within(limits.min_nonzero)
    plan = draft_plan(dataset, options)
    study = Study[Any, Any](plan, dataset, replace(limits, min_sites=len(plan.sites)))
    # What a site does on its own before it is asked for consent.
    for step in takewhile(lambda step: step.local, steps_of(plan, dataset.kind)):
        import_module(f"fedpca.steps.{step.module}").run(study)
    consent = Consent.of(plan, dataset)
    own = {
        "consent": [
            f"A study of three sites or more: {consent.purpose()}",
            f"This site has {dataset.n_rows:,} rows in {dataset.source}. This would leave it:",
            *consent.terms(study.notes),
        ],
        "left_out": dataset.left_out(),
        "set_aside": {why.label: n for why, n in count_reasons(reasons_of(study)).items()},
        "dropped": _dropped_variants(dataset, plan.autosomes),
    }
    sheet = privacy_sheet.sheet(f"What a study of {Path(dataset.source).name} would send", own, {})
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(path) as file:
        file.write(sheet.encode())


def _dropped_variants(dataset: Any, autosomes: int) -> dict[str, int]:
    if dataset.kind != "genotypes":
        return {}
    from fedpca.readers.genotypes import screening

    return screening.count_reasons(screening.on_autosomes(dataset.variants, autosomes))
