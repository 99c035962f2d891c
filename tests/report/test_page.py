"""index.html in a real browser."""

import os
import shutil
from dataclasses import replace

import pytest

from sanrig.core.kinds import FindingKind, SetAsideKind
from sanrig.core.model import Baseline, KnownFinding, SetAside
from sanrig.report import baseline, page
from support import needs
from support.reports import MARKUP, finding_in, large_summary, summary_with

pytestmark = [pytest.mark.slow, needs("chromium", "chromedriver")]

QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in ("--headless", "--window-size=1100,900", *as_root, *(f"--disable-{name}" for name in QUIET)):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


class Page:
    def __init__(self, browser, path):
        self.browser = browser
        browser.get(path.as_uri())

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def one(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((element) => element.textContent)"
        return self.browser.execute_script(script, selector)

    def unfold(self, selector):
        self.one(f"{selector} summary").click()
        self.browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")


@pytest.fixture
def show(browser, tmp_path):
    def show(summary):
        (tmp_path / "index.html").write_text(page.render(summary), encoding="utf-8")
        return Page(browser, tmp_path / "index.html")

    yield show
    assert browser.get_log("browser") == []  # a script's error, or anything that the page tried to fetch


def test_a_real_runs_names_and_output_stay_text(browser, show, project):
    lists = f"""
        add_test(NAME [=[{MARKUP}]=] COMMAND sh -c [=[cat "$0" && false]=] ${{CMAKE_SOURCE_DIR}}/said)
        set_tests_properties(rejects PROPERTIES DISABLED ON)
    """
    text = (project.copy("ring").path / "CMakeLists.txt").read_text()
    project.write({"CMakeLists.txt": text + lists, "said": f"said {MARKUP}"}).test().expect(3)
    shown = Page(browser, project.path / ".sanrig" / "report" / "index.html")
    assert shown.one("h1").text == "Bugs found"
    assert shown.texts("#new .card > summary strong") == ["heap-buffer-overflow", "heap-use-after-free", "leak"]
    assert "items[index]" in shown.one(".excerpt .here").text

    shown.one("#search").send_keys("use-after")
    shown.unfold("#rows")
    assert shown.texts("#rows summary code")[:2] == ["script", "ring.c:31 in ring_first"]

    shown.one("#search").clear()
    shown.one("#search").send_keys("<IMG onerror")
    assert shown.texts("#rows code") == [MARKUP]
    shown.unfold("#rows")
    assert shown.one("#rows pre").text == f"said {MARKUP}"
    assert (shown.all("img"), browser.title) == ([], "Bugs found · sanrig")


def test_markup_stays_text_in_every_part(browser, show):
    shown = show(baseline.apply(summary_with(MARKUP), Baseline()))
    for part in ("#problems pre", "#unchecked li", ".card summary code", ".excerpt", ".stack", ".command", "#rows"):
        assert MARKUP in shown.texts(part)[0], part
    assert (shown.all("img"), browser.title) == ([], "Bugs found · sanrig")


def test_new_findings_are_open_and_known_ones_folded(show):
    summary = replace(summary_with("text"), findings=(finding_in("t", "new"), finding_in("t", "old")))
    shown = show(
        replace(
            baseline.apply(summary, Baseline((KnownFinding("old"),))), fixed=(KnownFinding("gone", FindingKind.LEAK),)
        )
    )
    assert (shown.texts("#new [open] .id"), shown.texts("#known :not([open]) > summary .id")) == (["new"], ["old"])
    assert shown.texts("#fixed li") == ["leak [gone]"]
    shown.unfold("#known")
    assert shown.one("#known .command").text == "text"


def test_a_bar_of_the_timeline_leads_to_its_log(browser, show):
    from selenium.webdriver import ActionChains

    shown = show(summary_with(MARKUP))
    browser.execute_script("arguments[0].scrollIntoView()", chart := shown.one("#chart"))
    ActionChains(browser).move_to_element_with_offset(chart, 0, -10).perform()
    assert shown.one("#shard").text.startswith(f"{MARKUP} [asan]: 3 tests")
    assert shown.one("#shard a").get_attribute("href").endswith("/logs/asan/0001/output.txt")


def test_light_and_dark(browser, show):
    def brightness(scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        colors = (shown.one("body").value_of_css_property(name) for name in ("background-color", "color"))
        return [int(color.split(",")[1]) > 128 for color in colors]

    shown = show(summary_with("text"))
    assert (brightness("dark"), brightness("light")) == ([False, True], [True, False])


def test_a_large_run_puts_little_on_the_page_and_finds_any_test(show):
    shown = show(large_summary(50_000))
    assert shown.one("#shown").text == "100 of 50,000 shown"
    assert len(shown.texts("*")) < 2000
    shown.one("#more").click()
    assert len(shown.all("#rows tr")) == 200
    shown.one("#order [value=slowest]").click()
    assert shown.texts("#rows code")[0] == "suite49::Case.49999"
    shown.one("#status [value=failed]").click()
    assert shown.one("#shown").text == "50 of 50 shown"
    shown.one("#search").send_keys("case.31000")
    assert shown.texts("#rows code") == ["suite31::Case.31000"]


def test_the_index_filters_the_cards_and_leads_to_each(show):
    findings = [finding_in("t", f"id{number}", file=f"{number % 2}.c") for number in range(150)]
    findings[7] = replace(findings[7], kind=FindingKind.LEAK)
    summary = replace(summary_with("text"), findings=tuple(findings))
    shown = show(baseline.apply(summary, Baseline((KnownFinding("id0"), KnownFinding("id1")))))
    assert shown.one("#indexed").text == "150 of 150 findings"
    shown.all("#entries a")[140].click()
    assert len(shown.all("#new .card[open]")) == 6

    shown.one("#by-file [value='1.c']").click()
    shown.one("#by-state [value=known]").click()
    assert (shown.texts("#new .id"), shown.texts("#known .id")) == ([], ["id1"])
    shown.one("#by-state [value=new]").click()
    shown.one("#by-kind [value=leak]").click()
    assert (shown.texts("#new .id"), len(shown.all("#entries tr"))) == (["id7"], 1)


def test_what_was_set_aside_is_shown_with_its_tests(show):
    shown = show(
        replace(summary_with("text"), set_aside=(SetAside(SetAsideKind.SUPPRESSED, MARKUP, ("a", "b"), "asan"),))
    )
    assert not shown.one("#index").is_displayed()
    shown.unfold("#set-aside")
    assert shown.one("#set-aside .card").text.splitlines() == [f"suppressed{MARKUP}", "Tests (asan)", "a", "b"]
