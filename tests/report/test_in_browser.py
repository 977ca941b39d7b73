"""The report as a reader meets it, in headless Chromium and Firefox."""

import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import polars as pl
import pytest

import fedpca
from fedpca.output.report.density import Density
from fedpca.output.report.page import Page
from fedpca.output.report.scores import score_plot
from genotypes.filesets import generate, write_sites
from support import browsers
from support.oracles import spiked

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
    result = replace(result, facts=replace(result.facts, notes=["<img src=x> is a note."]))
    result.save(folder / "out", color_by="<I>kind</I>")
    return result, folder / "out/report.html"


@pytest.fixture(scope="module")
def chromium():
    with browsers.chromium() as started:
        yield started
        # The pages asked for nothing but themselves, and logged nothing.
        assert all(re.match(r"blob:|file:.*\.html$", url) for url in started.requests)
        assert started.messages == []


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    with browsers.firefox(tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture(params=["chromium", "firefox"])
def browser(request):
    return request.getfixturevalue(request.param)


def each(browser, selector, expression="e.textContent"):
    """The expression for each element e that is shown."""
    found = f"[...document.querySelectorAll({json.dumps(selector)})]"
    return browser.run(f"{found}.filter(e => e.getClientRects().length).map(e => {expression})")


def choose(browser, menu, text):
    chosen = f"e.selectedIndex = [...e.options].findIndex(o => o.text == {json.dumps(text)})"
    each(browser, menu, f"({chosen}, e.dispatchEvent(new Event('change')))")


def centres(browser, selector=".points path"):
    """Where the plot's marks are on the screen."""
    paths = "".join(each(browser, f"#plot {selector}", "e.getAttribute('d')"))
    places = np.array(re.findall(r"M([\d.]+) ([\d.]+)", paths), float).reshape(-1, 2)
    [(scale, *shift)] = each(browser, "#plot svg", "[...'aef'].map(n => e.getScreenCTM()[n])")
    return places * scale + shift


def search(browser, text):
    each(browser, "#find", "(e.value = '', e.focus())")
    browser.press(*text)
    return each(browser, "#found")[0]


@pytest.mark.parametrize("width", [1200, 360])
def test_any_pair_of_components_is_drawn_and_hovering_names_the_row(browser, study, width):
    browser.open(study[1], width)
    scores = np.vstack(study[0].scores)
    ids = pl.concat(site.labels for site in study[0].sites.values())["id"]
    for across, up in [(0, 1), (2, 0)]:
        if across:
            choose(browser, "#across", f"PC{across + 1}")
            choose(browser, "#up", f"PC{up + 1}")
        each(browser, "#plot", "e.scrollIntoView()")
        assert f"PC{across + 1} (" in each(browser, ".across")[0]
        assert f"PC{up + 1} (" in each(browser, ".up")[0]
        drawn = centres(browser)
        assert np.corrcoef(np.sort(drawn[:, 0]), np.sort(scores[:, across]))[0, 1] > 0.99999
        assert np.corrcoef(np.sort(-drawn[:, 1]), np.sort(scores[:, up]))[0, 1] > 0.99999
        browser.move(*drawn[drawn[:, 0].argmax()])
        row = int(scores[:, across].argmax())
        name, *lines = each(browser, "#tip")[0].splitlines()
        assert name == ids[row]
        assert float(lines[-1].split(": ")[1]) == pytest.approx(
            scores[row, up], abs=np.ptp(scores[:, up]) / 200
        )
        shown = each(browser, "[data-column]", "e.dataset.column")
        assert set(shown) == {f"PC{across + 1}", f"PC{up + 1}"}


def test_the_figure_file_has_the_points_of_the_page(chromium, study):
    chromium.open(study[1])
    stored = ElementTree.parse(study[1].parent / "figures/scores.svg").find("*[@class='points']")
    shown = each(chromium, "#plot .points path", "['stroke', 'd'].map(n => e.getAttribute(n))")
    for path, (color, d) in zip(stored, shown, strict=True):
        assert path.get("stroke") == color
        ours, theirs = (np.array(re.findall(r"[\d.]+", p), float) for p in (path.get("d"), d))
        np.testing.assert_allclose(ours, theirs, atol=0.11)


def test_users_text_appears_as_typed(browser, study):
    browser.open(study[1])
    assert each(browser, ".legend text") == ["<i>kind</i>", *sorted(GROUPS)]
    assert set(FEATURES) <= set(each(browser, "[data-column=PC1] text"))
    assert set(FEATURES) <= set(each(browser, ".names text"))
    assert each(browser, ".notes") == ["<img src=x> is a note."]
    assert search(browser, "b007").startswith("<u>b007 · <i>kind</i>: <!--<script> · site: b")
    assert browser.run("document.querySelectorAll('b, i, u, img').length") == 0


def test_the_plot_is_used_by_keyboard_alone(browser, study):
    browser.open(study[1])
    each(browser, "#across", "e.focus()")
    browser.press("Tab", "Tab", "ArrowDown")
    assert each(browser, ".legend text") == ["site", "a", "b", "c"]
    browser.press("Tab", "Tab", "Tab", "Tab", "Enter")
    assert each(browser, "[aria-pressed=true]") == ["b"]
    assert len(centres(browser, ".points path:not([stroke-opacity])")) == 50
    browser.press(*["ArrowRight"] * 50)
    rightmost = study[0].sites["b"].scores[:, 0].argmax()
    assert each(browser, "#spoken")[0].startswith(f"<u>b{rightmost:03}\n")
    browser.press("Escape")
    assert each(browser, "#tip") == []


def test_a_search_finds_a_row_that_is_not_drawn(browser, study, tmp_path):
    count = 30_000
    scores = np.random.default_rng(0).normal(size=(count, 2))
    ids = pl.select(id=pl.format("P{}", pl.int_range(count)))
    scatter = score_plot({"a": site_with(study, scores, ids)}, None, None)
    name = min(scatter.ids[scatter.n_drawn :], key=len)
    browser.open(page_of(scatter, tmp_path))
    found, *readings = re.split(r" · PC\d: ", search(browser, name.lower()))
    assert found == name
    assert list(map(float, readings)) == pytest.approx(scores[int(name[1:])], abs=0.01)
    assert len(centres(browser, ".matches")) == 1
    assert search(browser, "2999").endswith("13 IDs match, and 13 are ringed.")
    assert search(browser, "q") == "No ID matches."


def site_with(study, scores, labels=None):
    rows = {"fitted": np.ones(len(scores), bool)}
    return replace(study[0].sites["a"], scores=scores, labels=labels, rows=rows)


def page_of(scatter, folder):
    page = Page("", "", [], "")
    page.explorer("Scores", "scores", "", scatter)
    page.write(folder)
    return folder / "report.html"


def test_a_density_lies_behind_its_own_pair_either_way_round(browser, study, tmp_path):
    """The two rows are corners of the crowded rectangle, and the other one is beyond them."""
    site = site_with(study, np.array([[0.0, 1, 5], [2, 7, 6]]))
    cells = np.array([[0, 2, 1, 7, 500], [2, 30, -9, 1, 500], [-90, 0, 0, 1, 0]])
    browser.open(page_of(score_plot({"a": site}, None, None, [Density((0, 1), cells)]), tmp_path))
    for across, up in [("PC1", "PC2"), ("PC2", "PC1")]:
        choose(browser, "#across", across)
        choose(browser, "#up", up)
        box = "['left', 'top', 'right', 'bottom'].map(n => e.getBoundingClientRect()[n])"
        thin, crowded = np.array(each(browser, ".density path", box))
        np.testing.assert_allclose(crowded, np.sort(centres(browser), axis=0).ravel(), atol=1)
        [whole] = each(browser, "#plot svg", box)
        assert (thin[:2] > whole[:2]).all() and (thin[2:] < whole[2:]).all()
    choose(browser, "#up", "PC3")
    assert each(browser, ".density path") == []


@pytest.mark.parametrize("width", [360, 768, 1200])
def test_figures_are_legible_and_fit_the_screen(browser, study, width):
    browser.open(study[1], width)
    assert_legible(browser, width)


def assert_legible(browser, width):
    assert browser.run("[innerWidth, document.documentElement.scrollWidth]") == [width, width]
    scale = "Math.hypot(e.getScreenCTM().a, e.getScreenCTM().b)"
    size = f"parseFloat(getComputedStyle(e).fontSize) * {scale}"
    assert min(each(browser, "svg text", size)) >= 10.5


def test_the_figures_of_genotypes_and_graphs_are_legible_on_a_phone(chromium, tmp_path):
    fedpca.simulate(write_sites(tmp_path, generate().thirds()), k=2).save(tmp_path / "genotypes")
    fedpca.communities(nx.karate_club_graph(), 2).save(tmp_path / "graph")
    for name in ("genotypes", "graph"):
        chromium.open(tmp_path / name / "report.html", 360)
        assert_legible(chromium, 360)


def brightness(color):
    linear = (np.array(re.findall(r"\d+", color)[:3], float) / 255) ** 2.2
    return linear @ [0.2126, 0.7152, 0.0722] + 0.05


def test_a_dark_page_has_the_contrast_that_wcag_asks_for(browser, study):
    browser.open(study[1], dark=True)
    [paper] = {brightness(c) for c in each(browser, ".paper", "getComputedStyle(e).fill")}
    assert paper < 0.1
    for selector, paint, least in [
        ("svg text", "fill", 4.5),
        ("p, li, td, button", "color", 4.5),
        ("#plot .points path", "stroke", 3),
    ]:
        colors = each(browser, selector, f"getComputedStyle(e).{paint}")
        assert min(map(brightness, colors)) / paper >= least


def test_the_view_on_screen_can_be_saved(chromium, study):
    chromium.open(study[1], dark=True)
    choose(chromium, "#across", "PC3")
    saved = {}
    for kind in ("SVG", "PNG"):
        with chromium.page.expect_download() as download:
            chromium.page.locator("[data-name=scores]").get_by_text(f"Save {kind}").click()
        saved[download.value.suggested_filename] = download.value.path().read_bytes()
    drawing = ElementTree.fromstring(saved["scores.svg"])
    assert "PC3 (" in "".join(drawing.itertext())
    assert drawing[0].get("fill") == "white"
    assert saved["scores.png"].startswith(b"\x89PNG")
    assert int.from_bytes(saved["scores.png"][16:20]) > 3000


NODES = [
    *("</script><img src=x>", "<!--<script>", "<b>x</b> & y", "\"a\" 'b' \\", "${title}", "=1+1"),
    *("__proto__", "(.*[", "Åse 剁毙 👩‍🎨", "a\u2028b", "\u202egpj.exe", "x" * 500),
]


@pytest.fixture(scope="module")
def cliques(tmp_path_factory):
    """More communities than any figure shows, and a node without an edge."""
    graph = nx.disjoint_union_all(nx.complete_graph(3 + n % 4) for n in range(520))
    graph = nx.relabel_nodes(graph, {190 * n: name for n, name in enumerate(NODES)})
    graph.add_node("alone")
    folder = tmp_path_factory.mktemp("cliques") / "out"
    fedpca.communities(graph).save(folder)
    return graph, folder


def test_every_community_is_listed(browser, cliques):
    graph, folder = cliques
    browser.open(folder / "report.html")
    rows = each(browser, "tbody tr", "[...e.cells].map(cell => cell.textContent)")
    sizes = sorted(map(len, nx.connected_components(graph)), reverse=True)[:-1]
    sizes[0] += 1
    assert [(int(row[0]), int(row[1])) for row in rows] == list(enumerate(sizes))
    assert {row[3] for row in rows} == {"0.00"}


def test_a_node_is_found_by_its_name(browser, cliques):
    graph, folder = cliques
    browser.open(folder / "report.html", 360)
    labels = dict(zip(graph, pl.read_csv(folder / "communities.csv")["community"], strict=True))
    for node in [*NODES, 7, "alone"]:
        typed = f"(e.value = {json.dumps(str(node))}, e.dispatchEvent(new Event('input')))"
        each(browser, "#find", typed)
        [found] = each(browser, "#found")
        assert found.startswith(f"{node} · community: {labels[node]} · confidence: ")
        assert "\n" not in found
        assert browser.run("document.documentElement.scrollWidth") <= 360
    assert search(browser, "IMG SRC").startswith(NODES[0])
    assert search(browser, "nobody") == "No ID matches."
    assert browser.run("document.querySelectorAll('b, img').length") == 0


def test_a_node_that_is_not_drawn_is_found_too(chromium, tmp_path):
    graph = nx.disjoint_union_all(nx.fast_gnp_random_graph(8000, 0.001, seed) for seed in range(3))
    fedpca.communities(graph, 3).save(tmp_path / "out")
    chromium.open(tmp_path / "out/report.html")
    data = json.loads(chromium.run("document.getElementById('scatter-data').textContent"))
    assert data["drawn"] < len(data["ids"]) == len(graph)
    assert search(chromium, data["ids"][-1]).startswith(f"{data['ids'][-1]} · community: ")
