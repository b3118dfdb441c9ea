import base64
import re
import shutil
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayes_models as bm

AWKWARD = ["<script>alert(1)</script>", "$\\frac$ & co", "=1+1", "東京病院", "_St. Mary's, Leeds"]

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def page_of(card, folder):
    card.to_html(folder / "card.html")
    return (folder / "card.html").read_text(encoding="utf-8")


def plot_texts(page):
    plots = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    return [set(ElementTree.fromstring(base64.b64decode(plot)).itertext()) for plot in plots]


@pytest.fixture(scope="module")
def awkward_card(fitted):
    table = pd.DataFrame(
        {
            "site": [*AWKWARD, "Ward 9", "Ward 10", "Hidden"],
            "deaths": [90, 10, 100, 0, 9, 12, 10, None],
            "cases": [300, 100, 1000, 3, 90, 110, 95, 40],
        }
    )
    fit = fitted("deaths ~ 1", table, trials="cases", missing="drop")
    return bm.report_card(*fit, outcome="adverse")


def test_prob_sets_every_interval_and_no_flag(medpar_fit, tmp_path):
    narrow, wide = (bm.report_card(*medpar_fit, outcome="adverse", prob=p) for p in (0.5, 0.99))
    for name in ("direct_rate", "indirect_rate", "rank"):
        narrower, wider = (
            card.table[f"{name}_upper"] - card.table[f"{name}_lower"] for card in (narrow, wide)
        )
        assert (wider >= narrower).all()
        assert (wider > narrower).any()
    assert wide.table["decision"].equals(narrow.table["decision"])
    page = page_of(wide, tmp_path)
    assert set(re.findall(r"(\d+)% interval", page)) == {"99"}
    lower, upper = medpar_fit[1]["posterior"]["coef"].sel(term="age80").quantile([0.005, 0.995])
    assert f"{float(lower):.3g} to {float(upper):.3g}" in page
    with pytest.raises(ValueError, match="`prob=` must lie between"):
        bm.report_card(*medpar_fit, outcome="adverse", prob=99)


def test_names_stay_text_in_the_page_and_its_plots(awkward_card, tmp_path):
    page = page_of(awkward_card, tmp_path)
    assert "<script>alert" not in page + awkward_card._repr_html_()
    assert not re.search(r"https?://", page)
    plots = plot_texts(page)
    assert len(plots) == 5
    assert sum(set(AWKWARD) <= texts for texts in plots) == 2


def test_dropped_providers_appear_in_every_output(awkward_card, tmp_path):
    page = page_of(awkward_card, tmp_path)
    assert page.index("1 provider not assessed: Hidden") < page.index('class="headline"')
    assert "removed 1 of 8 rows" in repr(awkward_card)
    awkward_card.to_csv(tmp_path / "card.csv")
    table = pd.read_csv(tmp_path / "card.csv", index_col="provider")
    assert table.loc["Hidden", ["decision", "dropped_rows"]].tolist() == ["not assessed", 1]
    assert table["flagged"].tolist() == [*awkward_card.table["flagged"], False]
    np.testing.assert_allclose(table["prob_worse"][:-1], awkward_card.table["prob_worse"])
    assert "'=1+1" in table.index


def test_an_unconverged_run_is_stated_in_every_output(fitted, totals, tmp_path):
    card = bm.report_card(
        *fitted("deaths ~ 1", totals([0.1, 0.2]), 20, trials="cases"), outcome="adverse"
    )
    for text in (page_of(card, tmp_path), repr(card), card._repr_html_()):
        assert "Not converged: do not act" in text
    card.to_csv(tmp_path / "card.csv")
    assert not pd.read_csv(tmp_path / "card.csv")["converged"].any()


def test_an_edited_model_is_not_described_as_ours(fitted, totals, tmp_path):
    model, post = fitted("deaths ~ 1", totals([0.1, 0.2, 0.1]), 100, trials="cases")
    with model:
        pm.Potential("tilt", 0 * model["base_sd"])
    post.attrs = {}  # as pm.sample leaves them
    page = page_of(bm.report_card(model, post, outcome="adverse"), tmp_path)
    assert "tilt" in page
    assert "may not be what was fitted" in page


def patients(case):
    rng = np.random.default_rng(0)
    site, x = np.arange(400) % 8, rng.normal(size=400)
    years = rng.uniform(0.5, 2, 400)
    counts = rng.poisson(years * np.exp(0.3 * x + (site == 7)))
    level = rng.normal(x + 2 * (site == 7))
    outcome, options = {
        "exposure": (counts, {"exposure": "years"}),
        "expected": (counts, {"expected": "years", "effects": "normal"}),
        "huge": (1e9 + 1e6 * level, {"family": "gaussian"}),
        "tiny": (1e-9 * level, {"family": "gaussian", "effects": "normal"}),
        "separated": (np.where(site == 7, 1, x > 1), {}),
    }[case]
    return pd.DataFrame({"site": site, "x": x, "years": years, "y": outcome}), options


@pytest.mark.parametrize("case", ["exposure", "expected", "huge", "tiny", "separated"])
def test_every_family_finds_its_outlier_and_makes_a_page(fitted, tmp_path, case):
    table, options = patients(case)
    card = bm.report_card(*fitted("y ~ x", table, 500, **options), outcome="adverse")
    assert card.flagged[0] == card.table["direct_rate"].idxmax() == "7"
    page = page_of(card, tmp_path)
    assert len(plot_texts(page)) == (4 if "effects" in options else 5)
    assert "LINEX (a" in page
    assert not re.search(r"\b(nan|inf)\b", re.sub(r'src="[^"]+"', "", page))


def test_the_page_does_not_grow_with_patients_and_little_with_providers(fitted, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": np.arange(30_000) % 3_000, "x": rng.normal(size=30_000)})
    table["y"] = rng.random(30_000) < 0.2
    card = bm.report_card(*fitted("y ~ x", table, 10), outcome="adverse")
    page = page_of(card, tmp_path)
    assert len(page) < 2_500_000
    assert page.count("<tr") < 3_030
    assert max(map(len, plot_texts(page))) < 50


def test_plots_draw_on_pyplot_figures(medpar_fit):
    card = bm.report_card(*medpar_fit, outcome="adverse")
    points = card.plot_caterpillar().lines[0].get_xdata()
    np.testing.assert_allclose(points, np.sort(card.table["direct_rate"]))
    assert sorted(card.plot_funnel().lines[0].get_xdata()) == sorted(card.table["cases"])
    shown = card.plot_co_clustering().images[0].get_array()
    assert shown.sum() == pytest.approx(card.co_clustering().to_numpy().sum())
    k, flagged = card.plot_sensitivity().lines[0].get_data()
    assert flagged[-1] == (card.table["break_even_k"] <= k[-1]).sum()
    assert card.plot_calibration().get_legend()
    plt.close("all")


def test_page_works_in_chromium(awkward_card, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    page_of(awkward_card, tmp_path)
    address, events = (tmp_path / "card.html").as_uri(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda happened: events.append(happened))
        page.on("request", lambda request: request.url == address or events.append(request))
        page.goto(address)

        def column(number):
            return page.locator(f"#providers tr:visible td:nth-child({number})").all_inner_texts()

        assert "1 of 7 providers is flagged" in page.inner_text(".headline")
        assert column(1)[0] == AWKWARD[0]
        assert page.evaluate("[...document.images].filter(i => i.naturalWidth > 0).length") == 5
        rising = ["3", "90", "95", "100", "110", "300", "1,000"]
        for expected in (rising, rising[::-1]):
            page.get_by_role("button", name="Cases").click()
            assert column(5) == expected
        page.get_by_role("button", name="Provider").press("Enter")
        page.get_by_role("searchbox").fill("ward")
        assert column(1) == ["Ward 9", "Ward 10"]
        page.get_by_role("searchbox").fill("")

        overflows = "document.documentElement.scrollWidth > innerWidth"
        page.set_viewport_size({"width": 375, "height": 700})
        assert not page.evaluate(overflows)
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 695, "height": 1000})  # A4 less its margins
        assert not page.evaluate(overflows)
    assert not events
