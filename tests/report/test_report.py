"""The figures and the pages, the latter in a real browser."""

import base64
import re
import shutil
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from playwright.sync_api import sync_playwright

import fastmc
from fastmc import report
from fastmc.datasets.film_club import film_club_ratings
from tests.helpers import frame, run_python

MARKUP = '<img src=x onerror="alert(1)">$\\oops{$ & 茶\x07'
_NO_NETWORK = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("the pages are tested in Chromium, which is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_NO_NETWORK)


@pytest.fixture
def page_text(browser):
    """Opens a page, checks what must hold of every page, and gives its text."""

    def page_text(path):
        with browser.new_context(viewport={"width": 400, "height": 800}, offline=True) as context:
            page = context.new_page()
            requests = []
            complaints = []
            page.on("request", lambda request: requests.append(request.url))
            for event in "console", "dialog", "pageerror":
                page.on(event, lambda complaint: complaints.append(complaint))
            page.goto(path.as_uri())
            assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
            assert complaints == []
            assert page.evaluate("document.images.length && [...document.images].every(image => image.naturalWidth)")
            assert page.evaluate("document.documentElement.scrollWidth") == 400
            assert page.locator("script, a, iframe, [onerror]").count() == 0
            assert path.stat().st_size < 1_500_000
            words = page.inner_text("body").split()
        assert not {"nan", "nan%", "None", "inf"} & set(words)
        return " ".join(words)

    return page_text


def headline(page):
    return " ".join(re.search(r"<h1>(.*)</h1>", page.html, re.DOTALL)[1].split())


def drawn_text(html):
    pictures = map(base64.b64decode, re.findall(r"svg\+xml;base64,([^\"]*)", html))
    return [text for picture in pictures for text in ElementTree.fromstring(picture).itertext()]


def test_the_page_of_evaluate(run, page_text, model, held_out, tmp_path):
    held_out.to_csv("<b>.csv", index=False)
    run(f"evaluate '{tmp_path}/<b>.csv' --model model.fastmc --report page.html")
    text = page_text(tmp_path / "page.html")
    assert f"the model predicted {model.score(held_out):.1%} correctly" in text
    assert "<b>.csv" in text
    assert str(tmp_path) not in text
    model.save("bare", history=False)
    run("evaluate <b>.csv --model bare --report page.html")
    assert "Knowing only" not in page_text(tmp_path / "page.html")


@pytest.mark.parametrize(
    ("rank", "shuffled", "n_tested", "claim"),
    [
        (4, False, 4000, "better than from"),
        (0, False, 4000, "about as well"),
        (4, True, 4000, "by chance"),
        (4, False, 1, "too few"),
    ],
)
def test_the_headline_claims_only_what_the_figures_show(rank, shuffled, n_tested, claim):
    data = fastmc.generate_ratings(40_000, 400, 300, rank=rank)
    if shuffled:
        data["rating"] = np.random.default_rng(0).permutation(data.rating)
    model = fastmc.GS1MC().fit(data[4000:])
    assert claim in headline(report.evaluation_page(fastmc.evaluate(model, data[:n_tested]), model))


def test_the_curves_hold_the_results(model, held_out):
    result = fastmc.evaluate(model, held_out)
    assert_allclose(report.learning_curve(model).axes[0].lines[0].get_ydata(), model.loss_curve_)
    assert_allclose(report.calibration_curve(result).axes[0].lines[1].get_xydata(), result.calibration.iloc[:, 1:])
    assert report.accuracy_by_activity(result).axes[0].lines[0].get_ydata()[-1] == result.by_activity.accuracy.iloc[-1]


@pytest.fixture(scope="module")
def attack():
    club = film_club_ratings()
    return fastmc.simulate_attack(club[club.user < 700], kinds="camouflaged", per_target=15, spam_ratio=0.05)


@pytest.fixture(scope="module")
def planted():
    """With this seed the centres lie well apart on both sides."""
    return fastmc.generate_clustered_ratings(n_users=300, n_items=200, observed=0.3, n_clusters=3, random_state=3)


@pytest.fixture(scope="module")
def groups(planted):
    return fastmc.CDMC(3, 3).fit(planted.ratings)


def test_the_page_of_detect(run, page_text, attack, tmp_path):
    ratings = attack.ratings.to_frame()
    ratings.assign(user=MARKUP + ratings.user.astype(str)).to_csv("attacked.csv", index=False)
    detector = fastmc.AttackDetector().fit(fastmc.read_ratings("attacked.csv"))
    target = detector.items_.index[0]
    pd.DataFrame({"year": 1999, "movie": [target], "Title": MARKUP}).to_csv("titles.csv", index=False)
    out, _ = run("detect attacked.csv --report page.html --titles titles.csv")
    assert f"{MARKUP[:-1]}\\x07  " in out
    text = page_text(tmp_path / "page.html")
    assert f"{detector.users_.flagged.sum()} of {len(detector.users_)} accounts look suspect" in text
    assert f"target seems to be {MARKUP[:-1]}" in text
    assert f"would be {detector.items_.clean_mean[target]:.2f} after cleaning" in text
    assert any(MARKUP[:-1] in label for label in drawn_text((tmp_path / "page.html").read_text()))
    without, whole = report.target_shifts(detector).axes[0].lines
    assert_allclose(whole.get_xdata() - without.get_xdata(), detector.items_["shift"][:12])
    assert report.target_shifts(detector, ratings=attack.ratings).axes[0].get_xlim() == pytest.approx((0.92, 5.08))
    assert sum(bar.get_height() for bar in report.suspect_scores(detector).axes[0].patches) == len(detector.users_)


def test_no_flag_never_passes_for_clean(page_text, train, tmp_path):
    detector = fastmc.AttackDetector().fit(train)
    assert not detector.users_.judged.any()
    report.detection_page(detector).save(tmp_path / "page.html")
    assert "no sign that they are clean" in page_text(tmp_path / "page.html")
    detector.users_["judged"] = np.arange(300) < 200
    assert headline(report.detection_page(detector)) == "No account was flagged, but 100 of 300 could not be judged"


def test_the_page_of_uma_carries_its_warning(run, page_text, tmp_path):
    run("detect ratings.csv --method uma --report page.html")
    assert "expect honest users" in page_text(tmp_path / "page.html")


def test_the_page_of_cluster(run, page_text, planted, groups, tmp_path):
    planted.ratings.rename(columns={"user": "badge"}).to_csv("planted.csv", index=False)
    camps = np.array([MARKUP, "_hidden", "other"])[planted.user_clusters]
    people = pd.DataFrame({"club": 1, "badge": range(300), "$camp$": camps, "name": [f"<{k}>" for k in range(300)]})
    people.to_csv("people.csv", index=False)
    pd.DataFrame({"title": MARKUP, "year": 1800 + np.arange(200)}).to_csv("films.csv", index_label="item")
    labels = "--titles films.csv --names people.csv Name --colour-users people.csv $camp$ --color-items films.csv year"
    out, _ = run(f"cluster planted.csv --user badge --user-clusters 3 --item-clusters 3 --report page.html {labels}")
    text = page_text(tmp_path / "page.html")
    drawn = drawn_text((tmp_path / "page.html").read_text())
    assert "The users fall into 3 groups, and the items into 3" in text
    assert "are segments" not in text
    assert f"typical: <{groups.typical_members().user[0]}>" in out
    assert f"disagreement is over {MARKUP[:-1]}" in text
    assert f"Typical: <{groups.typical_members().user[0]}>" in text
    assert re.search(r"\$camp\$: _hidden \((9\d|100)%\)", text)
    assert f"year: the median is {1800 + np.median(groups.item_clusters_.query('cluster == 0').index):g}" in text
    assert {"$camp$", "_hidden", "year"} <= set(drawn)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--colour-items titles.csv title", "Name one with --report"),
        ("--report page.html --titles titles.csv", "None of the 1 labels"),
        ("--report page.html --colour-items titles.csv genre", 'Choose from "title"'),
        ("--report page.html --names page.html name", "would overwrite the input"),
        ("--report page.html --out link.csv", "both name"),
    ],
)
def test_faults_in_the_options_come_before_the_work(run, tmp_path, monkeypatch, options, message):
    monkeypatch.setattr(fastmc.CDMC, "fit", None)
    (tmp_path / "titles.csv").write_text("item,title\nnone of ours,Tea\n")
    old_page = "<dt>Made by</dt><dd>fastmc 0.3.0</dd>"
    (tmp_path / "page.html").write_text(old_page)
    (tmp_path / "link.csv").symlink_to("page.html")
    assert message in run(f"cluster ratings.csv {options}", status=2)[1]
    assert (tmp_path / "page.html").read_text() == old_page


def test_segments_do_not_pass_for_camps():
    ratings = fastmc.generate_clustered_ratings("none", 300, 200).ratings
    page = report.cluster_page(fastmc.CDMC(4).fit(ratings))
    assert headline(page) == "The users were cut into 4 groups"
    assert "are segments" in page.html


def test_the_map_colours_each_point_by_its_own_label(groups):
    places = groups.coordinates("item")
    dots = report.cluster_map(groups, "item", colour_by={str(item): x for item, x in places.x[::-1].items()})
    drawn = dots.axes[0].collections[-1]
    assert_allclose(drawn.get_array(), drawn.get_offsets()[:, 0])
    assert len(drawn.get_array()) == 200
    drawn = report.cluster_map(groups, "item").axes[0].collections[0]
    clusters = groups.item_clusters_.cluster.set_axis(places.x)[drawn.get_offsets()[:, 0].data]
    assert len({(cluster, *colour) for cluster, colour in zip(clusters, drawn.get_facecolor(), strict=True)}) == 3


def cluster_of_each_stripe(edges, rating_counts):
    cluster_ends = np.cumsum(rating_counts) / rating_counts.sum()
    return np.searchsorted(cluster_ends, (edges[:-1] + edges[1:]) / 2)


def test_the_matrix_holds_the_like_rates(groups):
    axes = report.ordered_matrix(groups).axes[0]
    corners = axes.collections[0].get_coordinates()
    rates = axes.collections[0].get_array()
    columns = cluster_of_each_stripe(corners[0, :, 0], groups.cluster_sizes("item").ratings)
    rows = cluster_of_each_stripe(corners[:, 0, 1], groups.cluster_sizes("user").ratings)
    blocks = [[rates[np.ix_(rows == row, columns == column)].mean() for column in range(3)] for row in range(3)]
    assert_allclose(blocks, groups.like_rates(), atol=0.02)


def test_a_page_stays_small_on_many_users(page_text, tmp_path):
    planted = fastmc.generate_clustered_ratings(n_users=20_000, n_items=300, observed=0.03)
    groups = fastmc.CDMC(30, 2, max_iter=4).fit(planted.ratings)
    assert len(report.cluster_map(groups).axes[0].collections[0].get_offsets()) == 5000
    report.cluster_page(groups).save(tmp_path / "page.html")
    assert "A sample of 5,000 is drawn" in page_text(tmp_path / "page.html")


@pytest.mark.parametrize("rows", [[(1, 1, 0), (1, 2, 1)], [(1, "a", 1), (2, "a", 5), (2**63 + 1, "b", 3)]])
def test_pages_of_tiny_tables(page_text, rows, tmp_path):
    ratings = fastmc.Ratings.from_frame(frame(*rows))
    groups = fastmc.CDMC().fit(ratings)
    names = {rows[-1][0]: "Ann"}
    new_rating = frame((99, *rows[0][1:]))
    for page in (
        report.cluster_page(groups, ratings, names=names, colour_users=names),
        report.evaluation_page(fastmc.evaluate(groups, new_rating), groups),
        report.detection_page(fastmc.AttackDetector().fit(ratings), ratings, names=names),
    ):
        page.save(tmp_path / "page.html")
        assert re.search("No distinct groups|too few", page_text(tmp_path / "page.html"))


def test_matplotlib_is_left_as_it_was_and_does_not_change_the_page(model, held_out):
    result = fastmc.evaluate(model, held_out)
    page = report.evaluation_page(result, model)
    with matplotlib.rc_context({"text.usetex": True, "svg.image_inline": False}):
        before = matplotlib.rcParams.copy()
        assert report.evaluation_page(result, model) == page
        assert dict.__eq__(matplotlib.rcParams, before)
    assert run_python("import sys, fastmc.report; print('matplotlib.pyplot' in sys.modules)") == "False\n"


def test_without_the_extra_the_refusal_comes_before_the_work(run, monkeypatch):
    monkeypatch.delitem(sys.modules, "fastmc.report")
    monkeypatch.delattr(fastmc, "report")
    monkeypatch.setitem(sys.modules, "jinja2", None)
    assert "extra `plot`" in run("evaluate model.fastmc --report page.html", status=2)[1]
