"""The report as a reader meets it, in headless Chromium."""

import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import fedpca
from support.oracles import spiked

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
FEATURES = ["<b>x</b>", "$x^$", "a & b", "${title}", "</svg>"]
GROUPS = ["</script><i>", "<!--<script>", "plain"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for name, part in zip("abc", spiked(np.random.default_rng(0), [40, 50, 60], 5), strict=True):
        labels = {
            "id": [f"<u>{name}{row:03}" for row in range(len(part))],
            "<i>kind</i>": [GROUPS[row % 3] for row in range(len(part))],
        }
        pl.DataFrame(labels | dict(zip(FEATURES, part.T, strict=True))).write_csv(
            folder / f"{name}.csv"
        )
    result = fedpca.simulate([folder / f"{name}.csv" for name in "abc"], k=3)
    result = replace(result, facts=result.facts.noting("<img src=x> is a note."))
    result.save(folder / "out", color_by="<I>kind</I>")
    return result, folder / "out"


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def page(browser, study):
    """Every test also shows that the page asks for nothing but itself, and logs nothing."""
    address, requests, messages = (study[1] / "report.html").as_uri(), [], []
    with browser.new_page(viewport={"width": 1200, "height": 1000}) as opened:
        opened.on("request", lambda request: requests.append(request.url))
        opened.on("console", lambda message: messages.append(message.text))
        opened.on("pageerror", messages.append)
        opened.goto(address)
        yield opened
    assert [url for url in requests if not url.startswith("blob:")] == [address]
    assert messages == []


def centres(page):
    """Where the points are on the screen."""
    boxes = "points => points.map(p => p.getBoundingClientRect().toJSON())"
    found = page.locator(".points path").evaluate_all(boxes)
    return np.array([(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) for box in found])


def test_any_pair_of_components_is_drawn_and_hovering_names_the_row(page, study):
    scores = np.vstack(study[0].scores)
    ids = pl.concat(site.labels for site in study[0].sites.values())["id"]
    for across, up in [(0, 1), (2, 0)]:
        if across:
            page.select_option("#across", label=f"PC{across + 1}")
            page.select_option("#up", label=f"PC{up + 1}")
        assert f"PC{across + 1} (" in page.text_content(".across")
        assert f"PC{up + 1} (" in page.text_content(".up")
        drawn = centres(page)
        assert np.corrcoef(np.sort(drawn[:, 0]), np.sort(scores[:, across]))[0, 1] > 0.99999
        assert np.corrcoef(np.sort(-drawn[:, 1]), np.sort(scores[:, up]))[0, 1] > 0.99999
        page.mouse.move(*drawn[drawn[:, 0].argmax()])
        row = int(scores[:, across].argmax())
        name, *lines = page.inner_text("#tip").splitlines()
        assert name == ids[row]
        assert float(lines[-1].split(": ")[1]) == pytest.approx(
            scores[row, up], abs=np.ptp(scores[:, up]) / 200
        )
        shown = page.locator("[data-column]:visible").evaluate_all(
            "f => f.map(f => f.dataset.column)"
        )
        assert set(shown) == {f"PC{across + 1}", f"PC{up + 1}"}


def test_users_text_appears_as_typed(page):
    for _ in range(2):
        assert page.locator(".legend text").all_text_contents() == ["<i>kind</i>", *sorted(GROUPS)]
        page.select_option("#up", label="PC3")
    assert set(FEATURES) <= set(page.locator("[data-column=PC1] text").all_text_contents())
    assert page.inner_text(".notes") == "<img src=x> is a note."
    assert page.locator("b, i, u, img").count() == 0


def test_colours_follow_the_menu_and_the_legend(page):
    def counts():
        fills = page.locator(".points path").evaluate_all("p => p.map(p => p.getAttribute('fill'))")
        return sorted(np.unique(fills, return_counts=True)[1])

    assert counts() == [49, 50, 51]
    page.select_option("#color", label="site")
    assert counts() == [40, 50, 60]
    page.locator(".legend text", has_text="b").click()
    assert counts() == [50, 100]


def test_the_view_on_screen_can_be_saved(page):
    page.select_option("#across", label="PC3")
    saved = {}
    for kind in ("SVG", "PNG"):
        with page.expect_download() as download:
            page.locator("[data-name=scores]").get_by_text(f"Save {kind}").click()
        saved[download.value.suggested_filename] = download.value.path().read_bytes()
    assert "PC3 (" in "".join(ElementTree.fromstring(saved["scores.svg"]).itertext())
    assert saved["scores.png"].startswith(b"\x89PNG")
    assert int.from_bytes(saved["scores.png"][16:20]) > 3000
