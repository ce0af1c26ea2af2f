"""The HTML pages in a real browser, and the history that one of them shows."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from perfgate.cli import run
from perfgate.commands.history import history
from perfgate.model.baseline import Entry, Measured, write_entries
from perfgate.model.history import Point, Timeline
from perfgate.model.result import Case, Problem, write_result
from perfgate.report.page import render_history_page, render_page
from perfgate.report.summary import Summary
from support.results import case, result

HOSTILE = "</script><img src=x onerror=alert(1)><a href='https://example.com'>x</a>"


@pytest.fixture(scope="module")
def browser(pytestconfig):
    if pytestconfig.option.quick:
        pytest.skip("it starts a process")
    path = os.environ.get("PERFGATE_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        pytest.skip("needs Chromium; .ci/run installs it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Every page must also run without an error, and ask for nothing but itself."""
    page, events = browser.new_page(offline=True), []
    page.on("pageerror", events.append)
    page.on("dialog", events.append)
    page.on("request", lambda request: request.is_navigation_request() or events.append(request))
    yield lambda file: page.goto(file.as_uri()) and page
    page.close()
    assert events == []


def points(page, plot):
    return page.locator(f"{plot} circle title").all_text_contents()


def test_a_report_sorts_filters_and_plots_in_light_and_dark(visit, tmp_path):
    cases = [case(f"copy[float16-{n}]", bytes=1e5 * n, reference_ratio=2.0) for n in range(1, 10_000)]
    cases += [case("fill[a]", "faster", -0.5), case(f"fill[{HOSTILE}]", "slower", 0.3)]
    cases[-2].metrics["time"].before_rounds, cases[-2].metrics["time"].after_rounds = [2.0, 2.1], [1.0, 1.1]
    write_result(result(*cases, runner=HOSTILE, problems=[Problem(HOSTILE, "incomplete")]), tmp_path / "result.json")
    assert run(["report", str(tmp_path / "result.json"), "--quiet", "--html", str(tmp_path / "page.html")]) == 1
    page = visit(tmp_path / "page.html")
    names = page.locator("tbody td:nth-child(2)")
    assert (page.inner_text("#range"), names.first.inner_text()) == ("1 to 30 of 10,001", f"fill[{HOSTILE}]")
    assert page.locator("img, a").count() == 0
    assert page.inner_text("#operator") == "Change in time by shape: fill"
    assert sorted(text.rpartition(": ")[2] for text in points(page, "#changes")) == [
        "+30.0% (+29.6 to +30.4)",
        "−50.0% (−50.4 to −49.6)",
    ]

    page.click("th:has-text('change')", click_count=2)
    names.first.click()
    assert (names.first.inner_text(), points(page, "#rounds")) == ("fill[a]", ["2", "2.1", "1", "1.1"])
    page.fill("#search", "copy 999")
    page.select_option("[data-field=verdict]", "unchanged")
    assert page.inner_text("#range") == "1 to 19 of 19"
    assert page.inner_text("#operator") == "Change in time by shape: copy, 24 of 9,999"
    assert [text.partition(":")[0] for text in points(page, "#changes")[12:14]] == [
        "copy[float16-999]",
        "copy[float16-1000]",
    ]
    assert [text.partition(", ")[2] for text in points(page, "#bandwidth")[:3]] == [
        "before: 1 GB/s",
        "after: 1 GB/s",
        "reference: 0.5 GB/s",
    ]

    colours = "[getComputedStyle(document.body).backgroundColor, getComputedStyle(find('#bandwidth circle')).fill]"
    light = page.evaluate(colours)
    page.emulate_media(color_scheme="dark")
    assert not set(light) & set(page.evaluate(colours))


@pytest.fixture
def commits(empty):
    def record(a, b, **more):
        where = Measured("now", "a" * 40, True, "cpu")
        entries = [
            Entry(id="t.py::a", time=a, measured=where, **more),
            *[Entry(id="t.py::b", time=b, measured=where)] * bool(b),
        ]
        write_entries(empty.root, "box", {}, {entry.id: entry for entry in entries})
        return empty.commit()

    found = [record(1.0, 5.0), record(1.01, 5.0)]
    empty.write({"baselines/box/t.json": "<<<<<<< HEAD"}).commit()
    empty.git("checkout", "-qb", "feature")
    record(1.6, 5.0, accepted={"time": 0.5})
    empty.git("checkout", "-q", "main")
    empty.git("merge", "-q", "--no-ff", "-m", "Merge feature", "feature")
    return [*found, empty.git("rev-parse", "HEAD"), record(0.8, None)]


def test_history_names_the_commits_where_a_case_stepped(empty, commits):
    (a, b), warnings = history(folder=empty.root)
    assert [(point.commit, point.step, point.paired) for point in a.points] == list(
        zip(commits, [None, None, 0.5, -0.5], [False, False, True, False], strict=True)
    )
    assert (len(b.points), b.removed, "conflict markers" in warnings[0]) == (1, True, True)
    shown = empty.perfgate("history", "-k", "py and not b").output
    assert (f"{commits[2][:7]}   +50.0% paired   1.60 s  Merge feature" in shown, "t.py::b" in shown) == (True, False)
    assert [empty.perfgate("history", "-k", wrong).status for wrong in ("nothing", "a and")] == [3, 2]


def test_the_history_page(empty, commits, visit, tmp_path):
    empty.perfgate("history", "--html", tmp_path / "history.html")
    page = visit(tmp_path / "history.html")
    assert [text.split()[0] for text in points(page, "#timeline")] == ["1", "1.01", "1.6", "800"]
    assert page.locator("#steps li").first.inner_text() == f"+50.0% (paired) in {commits[2][:7]} Merge feature"


def test_both_pages_fit_a_laptops_screen_and_an_error_keeps_its_lines(visit, tmp_path):
    ids = [f"benchmarks/{'deep/' * 12}test_x.py::test_{'long_' * 20}[{n}]" for n in range(99)]
    timelines = [Timeline(name, "box", [Point("a" * 40, "2026-01-01T00:00:00Z", "first", 1.0)]) for name in ids]
    failed = result(*(Case(name, "error", None, message="one\n  two") for name in ids))
    for text in (render_history_page(timelines, []), render_page(Summary([failed]))):
        (tmp_path / "page.html").write_text(text)
        page = visit(tmp_path / "page.html")
        page.set_viewport_size({"width": 1280, "height": 650})
        assert page.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]") == [
            1280,
            650,
        ]
        assert page.evaluate("find('.list').scrollWidth <= find('.list').clientWidth")
    assert page.inner_text("header pre").endswith("and 98 more: one\n  two")
    assert page.inner_text("#remarks li") == "one\n  two"
