"""The HTML report in Chromium, which must be on the PATH. `make test-report` runs these."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from lwstune.families import multiply
from lwstune.report import page as report
from lwstune.store.selection import Selection
from lwstune.workload.results import Candidate, Specialized, StoredVariant
from records import board, made_up
from test_report import MARKUP, SHOWN

TILE = (("TILE", 16),)
DEVICES = board("Mali-G71"), board("Adreno 740"), board("Radeon")


def entries(name, device, time_ns, **changes):
    workload = replace(multiply.operation("f32", [64, 64]).workload, config_id=name, built_in=None)
    return made_up(workload, device, (4, 4, 1), **{"time_ns": time_ns, "group_blind": True} | changes)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "install Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture
def show(browser, store, tmp_path):
    """Writes the report and opens it."""
    rejected = Candidate((8, 8, 1), (5,), (), "wrong_output", MARKUP)
    tried = Candidate(None, (16000,), (2000,)), Candidate((4, 4, 1), (4000,), (500,)), Candidate((2, 4, 1), (8000,))
    settings = (
        Candidate((4, 4, 1), (9,), (2000,), parameters=(("TILE", 8),)),
        Candidate((4, 4, 1), (9,), (800,), parameters=TILE),
    )
    store.merge(
        entries("blur_f32", DEVICES[0], 1500, day=1, program="app", share=0.5)
        + entries("blur_f32", DEVICES[0], 500, day=2, candidates=(*tried, rejected), program="app", share=0.5)
        + entries("blur_f32", DEVICES[1], 1000, yardstick_ns=100)
        + entries("product_with_a_long_name_" * 3, DEVICES[1], 800, parameters=TILE, candidates=settings)
        + entries("slim", DEVICES[2], 1600, candidates=(), yardstick_ns=None)
        + entries(MARKUP, DEVICES[2], 1900, program="app", share=0.25, kept_because="it has a race")
    )
    page, errors = browser.new_page(), []
    page.on("pageerror", errors.append)

    def show():
        (tmp_path / "report.html").write_text(report.render(store, Selection().histories(store)))
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield show
    page.close()
    assert not errors


def column(page, number):
    return page.locator(f".launch > .line > :nth-child({number})").all_inner_texts()


def test_the_first_screen_names_every_device_and_program(show):
    page = show()
    for device in DEVICES:
        expect(page.locator("#devices").get_by_text(device.name)).to_be_in_viewport()
    expect(page.locator(".program", has_text="Mali")).to_contain_text("1.60x in device time")
    expect(page.locator(".program", has_text="Radeon")).to_contain_text("25% stays: pixelwise_mul: it has a race")
    page.locator("#devices").get_by_text("Adreno").click()
    expect(page.locator("#count")).to_have_text("2 of 5 launches match")


def test_columns_sort_both_ways_with_unknown_values_last(show):
    page = show()
    assert column(page, 4) == ["4.00x", "2.50x", "2.00x", "1.25x", "1.05x"]
    page.get_by_role("button", name="of copy").click()
    assert column(page, 6) == ["10%", "47%", "113%", "180%", "\u2013"]
    page.get_by_role("button", name="of copy").click()
    page.reload()
    assert column(page, 6) == ["180%", "113%", "47%", "10%", "\u2013"]


def test_a_search_counts_and_hides_and_survives_reload_and_back(show):
    page = show()
    search = page.get_by_role("searchbox")
    search.press_sequentially("  ADRENO blur ")
    for _ in range(2):
        expect(page.locator("#count")).to_have_text("1 of 5 launches match")
        expect(search).to_have_value("  ADRENO blur ")
        assert column(page, 4) == ["2.00x"]
        page.reload()
    search.fill("absent")
    expect(page.locator("#count")).to_have_text("0 of 5 launches match")
    for query, rows in [("  ADRENO blur ", 1), ("", 5)]:
        page.go_back()
        expect(search).to_have_value(query)
        expect(page.locator(".launch")).to_have_count(rows)


def test_a_link_leads_to_one_launch_on_one_device_also_after_a_new_search(show, store):
    page = show()
    page.locator(".launch", has_text="Mali").locator("a").click()
    expect(page.locator(".map td", has_text="~2.00")).to_have_attribute(
        "title", "2x4x1: 8.00 us in its only launch, 2.00x the winner's first launch"
    )
    link = page.url
    store.merge(entries("blur_f32", DEVICES[0], 1999, day=3))
    show().goto(link)
    expect(page.locator(".launch.open")).to_contain_text("Mali-G71")
    expect(page.locator(".launch.open table").last.locator("tr")).to_have_count(4)


def test_details_show_parameters_and_keep_markup_as_text(show):
    page = show()
    page.locator(".launch", has_text="product").locator("a").click()
    expect(page.locator(".details tr", has_text="4x4x1 TILE=8")).to_contain_text("2.50")
    page.locator(".launch", has_text="Mali").locator("a").click()
    expect(page.locator(".details li", has_text="wrong_output")).to_contain_text(SHOWN)
    assert SHOWN in page.locator("code").all_inner_texts() and page.locator("img").count() == 0
    expect(page.locator(".launch:not(.has-more)")).to_contain_text(["imported without its samples"])


def test_a_variant_shows_in_the_list_and_its_levers_in_the_details(show, store):
    times = {"time_ns": 500, "plain_time_ns": 1000, "build_ns": 5000, "gains": (("restrict", 2.0),)}
    target = {"fingerprint": "0" * 32, "address_bits": 64, "has_double": False}
    variant = StoredVariant(specialization=(("restrict", ()),), local_size=(4, 4, 1), **times, **target)
    store.merge(entries("rewritten", DEVICES[0], 1000, specialized=Specialized(variant)))
    page = show()
    page.locator(".launch", has_text="variant 2.00x").locator("a").click()
    expect(page.locator(".details")).to_contain_text("restrict (2.00x): no two buffers overlap")


def test_heat_maps_that_were_left_out_are_counted_and_not_offered(show, monkeypatch):
    monkeypatch.setattr(report, "MAX_CANDIDATES", 5)
    page = show()
    expect(page.locator("#left-out")).to_contain_text("The last 3 by speed-up have no heat map here")
    expect(page.locator(".launch:not(.has-more)", has_text="heat map left out")).to_have_count(3)


def test_nothing_is_off_a_phones_screen(show):
    page = show()
    page.set_viewport_size({"width": 390, "height": 800})
    page.locator(".launch", has_text="Mali").locator("a").click()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.locator(".launch", has_text="product").locator("a").click()
    assert page.locator(".details .scrolls").last.evaluate("box => box.scrollWidth <= box.clientWidth")
    for speedup in page.locator(".launch > .line > :nth-child(4)").all():
        box = speedup.bounding_box()
        assert box["width"] > 0 and box["x"] + box["width"] <= 390


def test_a_long_list_comes_in_pages_and_says_what_it_left_out(show, store, monkeypatch):
    store.merge(entry for n in range(300) for entry in entries(f"k{n}", DEVICES[0], 100 + n))
    monkeypatch.setattr(report, "MAX_LAUNCHES", 250)
    page = show()
    expect(page.locator("#left-out")).to_contain_text("leaves out 55")
    expect(page.locator(".launch")).to_have_count(200)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".launch")).to_have_count(250)


def test_the_overview_counts_a_launch_once_and_the_list_rounds_as_it_does(show, store):
    store.merge(entries("k", board("Other", driver="r1"), 100))
    store.merge(entries("k", board("Other", driver="r2"), 10_000, day=2, default_time_ns=181_153))
    page = show()
    cells = page.locator("#devices tr", has_text="Other").locator("td").all_inner_texts()
    assert cells[1:] == ["1 of 1", "18.12x", "18.12x"]
    assert column(page, 4)[:2] == ["20.00x", "18.12x"]


def test_a_link_in_the_overview_takes_any_name_and_brings_the_list_into_view(show, store):
    store.merge(entries('say "k"', board('The "Best" GPU'), 500, program='python "a b.py', share=1.0))
    page = show()
    page.set_viewport_size({"width": 390, "height": 400})
    for name in 'The "Best" GPU', 'python "a b.py':
        page.locator("#overview").get_by_role("link", name=name).click()
        expect(page.locator("#count")).to_have_text("1 of 6 launches match")
        expect(page.locator(".launch")).to_be_in_viewport()
    page.get_by_role("searchbox").fill('say "k"')
    expect(page.locator(".launch")).to_have_count(1)


def test_a_time_stands_beside_the_winners_of_the_same_stage(show, store):
    """The device has halved its speed by the final round."""
    tried = Candidate(None, (9, 750)), Candidate((4, 4, 1), (9, 500), (1000,)), Candidate((2, 4, 1), (90,))
    store.merge(entries("drift", DEVICES[0], 1000, candidates=tried))
    page = show()
    page.locator(".launch", has_text="drift").locator("a").click()
    cells = page.locator(".map tr", has_text="driver's choice").locator("td").all_inner_texts()
    assert cells[1:] == ["\u25cb 1.50", "0.75 us", "0.50 us"]
    assert page.locator(".map .once").get_attribute("class").split() == ["once"]
