"""The account of what left a site, its sheet, and the rows that the report names."""

import html
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import fedpca
from fedpca.cli.app import app
from fedpca.output.report import privacy_sheet
from fedpca.steps.consent import Consent
from fedpca_common.protocol.plan import Plan, StudyOptions
from genotypes.filesets import generate, write_sites
from support import browsers
from support.oracles import spiked


def said(path):
    """Each paragraph, item and cell of a page."""
    found = re.findall(r"<(p|li|td)\b[^>]*>(.*?)</\1>", path.read_text("utf-8"), re.S)
    return [html.unescape(re.sub("<[^>]*>", "", text)) for _, text in found]


def check(*words):
    return CliRunner().invoke(app, ["check", *map(str, words)])


@pytest.fixture
def files(tmp_path):
    """One patient of the first site is far from all others."""
    paths = [tmp_path / f"{name}.csv" for name in "abc"]
    for path, part in zip(paths, spiked(np.random.default_rng(0), [80] * 3, 5), strict=True):
        frame = pd.DataFrame(part, columns=["<v>", *"wxyz"]).assign(income=part[:, 0] ** 2)
        frame["twin"] = frame["x"] + (np.arange(80) == 7) * (path.stem == "a")
        frame.assign(id=[f"P-{path.stem}{n}" for n in range(80)]).to_csv(path, index=False)
    return paths


def test_the_account_is_the_consent_text_and_only_the_report_names_rows(cluster, files, tmp_path):
    shown, out = [], tmp_path / "out"
    cluster.create(k=2)
    options = {"exclude": "income", "consent": lambda text: not shown.append(text)}
    with ThreadPoolExecutor(3) as pool:
        sites = cluster.sites.values()
        list(pool.map(lambda site, path: site.join("study", path, **options), sites, files))
    # A later process, which only fetches the result, has the same words.
    cluster.sites["a"].join("study", files[0], exclude="income", consent=True).save(out)
    [agreed] = [text.splitlines() for text in shown if "Site a has" in text]
    agreed = [line.removeprefix("  - ") for line in agreed]
    for page in ("report.html", "privacy.html"):
        texts = said(out / page)
        assert [text for text in texts if text in agreed][-len(agreed) :] == agreed
        assert "1 column left out by --exclude: 'income'." in texts
        times = re.findall(r"^(once|\d+ times), ", "\n".join(texts), re.M)
        assert sum(1 if t == "once" else int(t.split()[0]) for t in times) == len(
            cluster.sites["a"].audit()
        )
    assert any(text.endswith("rows.csv names them. P-a7") for text in said(out / "report.html"))
    assert "P-a" not in (out / "privacy.html").read_text() + (out / "summary.json").read_text()

    assert (
        check(files[0], "-k", 2, "--exclude", "income", "--out", tmp_path / "s.html").exit_code == 0
    )
    before = said(tmp_path / "s.html")
    assert set(agreed[3:]) <= set(before)
    assert "1 column left out by --exclude: 'income'." in before


def test_check_replaces_nothing_but_an_earlier_sheet(files, tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    for path in (files[0], tmp_path / "mine.html"):
        before = path.read_bytes()
        assert isinstance(
            check(files[0], "--out", path, "--overwrite").exception, fedpca.InputError
        )
        assert path.read_bytes() == before
    sheet = [files[0], "--out", tmp_path / "sheet.html"]
    assert check(*sheet).exit_code == 0
    assert "--overwrite" in str(check(*sheet).exception)
    assert check(*sheet, "--overwrite").exit_code == 0


def test_a_cohorts_sheet_has_all_that_was_dropped_and_prints_on_one_page(tmp_path):
    data, keep, skip = generate(240, 3000, fst=0.02), tmp_path / "keep.txt", tmp_path / "skip.txt"
    data.calls[3] = data.calls[0]
    keep.write_text("\n".join(data.fam[:-6, 1]))
    skip.write_text("rs1\nrs2\nrs3\n")
    paths = write_sites(tmp_path, data.thirds())
    result = fedpca.simulate(paths, k=2, keep=keep, exclude=skip)
    result.save(tmp_path / "out")
    before = tmp_path / "before.html"
    assert check(paths[0], "--keep", keep, "--exclude", skip, "--out", before).exit_code == 0
    plan = Plan.draft("longest", "abc", StudyOptions(prune=True, relatives=True))
    consent, own = Consent.of(plan, fedpca.read(paths[0])), result.sites["site00"].summary["site"]
    longest = privacy_sheet.sheet(
        "What left", own | {"consent": consent.text("a").splitlines()}, {}
    )
    (tmp_path / "longest.html").write_text(longest, "utf-8")
    with browsers.chromium() as browser:
        for sheet in (
            tmp_path / "out/sites/site00/privacy.html",
            before,
            tmp_path / "longest.html",
        ):
            assert "2 rows left out by --keep or --remove." in said(sheet)
            assert "3 features left out (--exclude)." in said(sheet)
            assert "1 row set aside, and in no sum (a repeat of another row)." in said(sheet)
            browser.open(sheet)
            for paper in ("A4", "Letter"):
                margin = dict.fromkeys(("top", "right", "bottom", "left"), "0.5in")
                assert b"/Count 1\n" in browser.page.pdf(format=paper, margin=margin)
