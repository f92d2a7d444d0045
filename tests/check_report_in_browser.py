"""The HTML report in Chromium, which must be on the PATH. `make test-report` runs these."""

import re
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from lwstune.cli.results import report_program
from lwstune.families import multiply
from lwstune.report import page as report
from lwstune.store.programs import part_for
from lwstune.store.selection import Selection
from lwstune.workload.gains import Part, Run
from lwstune.workload.results import Candidate, Program, Specialized, StoredVariant
from records import board, made_up
from test_report import MARKUP, SHOWN

TILE = (("TILE", 16),)
DEVICES = board("Mali-G71"), board("Adreno 740"), board("Radeon")
at_both_widths = pytest.mark.parametrize("width", [1280, 390], ids=["desktop", "phone"])


def entries(name, device, time_ns, **changes):
    workload = replace(multiply.operation("f32", [64, 64]).workload, config_id=name, built_in=None)
    return made_up(workload, device, (4, 4, 1), **{"time_ns": time_ns, "group_blind": True} | changes)


@pytest.fixture(scope="module")
def page():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "install Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"]).new_page()


@pytest.fixture
def width():
    return 1280


@pytest.fixture
def show(page, store, tmp_path, width):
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
        + entries(
            "product_with_a_long_name_" * 3,
            DEVICES[1],
            800,
            parameters=TILE,
            launch_size=(64, 64, 1),
            candidates=settings,
        )
        + entries("slim", DEVICES[2], 1600, candidates=(), yardstick_ns=None)
        + entries(MARKUP, DEVICES[2], 1900, program="app", share=0.25, kept_because="it has a race")
    )
    errors = []
    page.set_viewport_size({"width": width, "height": 720})
    page.on("pageerror", lambda error: errors.append(error))

    def show():
        programs = list(Selection().programs(store).values())
        (tmp_path / "report.html").write_text(report.render(store, list(Selection().histories(store)), programs))
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield show
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert not errors


def column(page, number):
    return page.locator(f".launch > .line > :nth-child({number})").all_inner_texts()


def test_the_first_screen_names_every_device_and_program(show):
    page = show()
    for device in DEVICES:
        expect(page.locator("#devices").get_by_text(device.name)).to_be_in_viewport()
    expect(page.locator(".card", has_text="Mali")).to_contain_text("1.60x")
    page.locator("#devices").get_by_text("Adreno").click()
    expect(page.locator("#count")).to_have_text("2 launches")
    page.locator(".card", has_text="Radeon").click()
    expect(page.locator("#left .part")).to_contain_text(["75%other launches", "25%pixelwise_mulit has a race"])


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
        page.locator("#overview").get_by_role("link", name=name).last.click()
        expect(page.locator("#count")).to_have_text("1 launch")
        expect(page.locator("h1, .launch").first).to_be_in_viewport()
        page.go_back()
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


def recorded(store, name, *parts):
    """What `optimize` does in the end. A pair is a stored tuning and its share. Returns what it prints."""
    parts = [
        p if isinstance(p, Part) else replace(part_for(p[0], "waiting", "it is not tuned"), share=p[1]) for p in parts
    ]
    return "\n".join(report_program(store.path, name, [DEVICES[0].id], parts))


def stored(store, name, time_ns=500, **changes):
    store.merge(made := entries(name, DEVICES[0], time_ns, **changes))
    return made[0]


def page_of(page, program):
    page.locator(".card").filter(has=page.get_by_text(program, exact=True)).click()
    expect(page.locator("h1")).to_have_text(program)
    expect(page.locator("h1")).to_be_in_viewport()
    return page


def total(page, selector):
    return round(sum(float(re.match(r"[\d.]+", text)[0]) for text in page.locator(selector).all_inner_texts()), 1)


@at_both_widths
@pytest.mark.parametrize("small", [1, 30])
def test_all_of_a_programs_device_time_is_accounted_for(show, store, small):
    others = (Part(f"small{n}", "left", "it calls barrier", 0.004) for n in range(small))
    said = recorded(store, "many", (stored(store, "big"), 1 - 0.004 * small), *others)
    page = page_of(show(), "many")
    assert total(page, "#states b") == total(page, "#kernels > .part > b, #kernels summary") == 100
    assert total(page, "#left > .part > b, #left summary") == 0.4 * small
    assert f"{100 - 0.4 * small:g}% of it" in said and total(page, "#changed .part > b") == 100 - 0.4 * small
    for fold in page.locator("#left summary").all():
        fold.click()
    expect(page.locator("#left .part:visible", has_text="it calls barrier")).to_have_count(small)


@at_both_widths
def test_a_sliver_that_is_left_alone_keeps_the_rest_from_100_percent(show, store):
    said = recorded(store, "nearly", (stored(store, "big"), 0.9999), Part("tiny", "left", "it calls barrier", 0.0001))
    assert ">99.9% of it gets a faster size" in said and "<0.1% in tiny" in said
    page = show()
    expect(page.locator("#overview .legend")).to_contain_text("saved by the change")
    expect(page_of(page, "nearly").locator("#states b")).to_have_text([">99.9%", "<0.1%"])


@at_both_widths
def test_after_an_edit_the_pages_gain_is_the_commands(show, store):
    before = stored(store, "gone", code="a" * 32)
    assert "device time 4.00x" in recorded(store, "edited", (before, 1))
    expect(show().locator(".card", has_text="edited")).to_contain_text("4.00x")
    assert "no gain" in recorded(store, "edited", (stored(store, "new", 2000, code="b" * 32), 1))
    expect(page_of(show(), "edited").locator(".figures b")).to_have_text("No gain")
    unchangeable = replace(part_for(before, "left", "it calls barrier"), code="c" * 32, share=1)
    assert "no gain" in recorded(store, "edited", unchangeable)
    expect(page_of(show(), "edited").locator(".figures b")).to_have_text("No gain")


@at_both_widths
def test_a_programs_link_shows_its_launches_and_no_others(show, store):
    shared = stored(store, "shared")
    recorded(store, "sim", (stored(store, "own", 400), 0.5), (shared, 0.5))
    recorded(store, "sim2", (stored(store, "sim_step"), 0.5), (shared, 0.5))
    page = page_of(show(), "sim")
    expect(page.locator(".launch > .line code")).to_have_text(["own", "shared"])
    page.locator("#changed").get_by_role("link", name="shared").click()
    expect(page.locator(".launch.open .line")).to_be_in_viewport()
    expect(page.locator(".launch.open small")).to_have_text("sim, sim2")


@at_both_widths
def test_launches_of_one_name_show_what_differs(show, store):
    same = {"arguments": ("scalar 4", "scalar 4"), "scalars": ((0, 5), (1, 7)), "options": ("-DN=1",)}
    for change in {}, {"scalars": ((0, 5), (1, 8))}, {"options": ("-DN=2",)}:
        stored(store, "twin", **same | change)
    notes = show().locator(".launch", has_text="twin").locator("small").all_inner_texts()
    assert sorted(note.split(" \u00b7 ")[1] for note in notes) == [
        f"built with -DN={n}, argument 1 is {value}" for n, value in [(1, 7), (1, 8), (2, 7)]
    ]


@at_both_widths
def test_so_do_those_of_earlier_code_and_those_whose_integer_varies(show, store):
    for day, code, scalars in (1, "a", ((0, 5),)), (2, "a", ()), (3, "b", ()):
        stored(store, "twin", day=day, code=code * 32, arguments=("scalar 4",), scalars=scalars)
    notes = show().locator(".launch", has_text="twin").locator("small").all_inner_texts()
    assert sorted(note.split(" \u00b7 ")[1:] for note in notes) == [
        ["argument 0 is 5, code aaaaaaaa", "for these integers only"],
        ["argument 0 is any 4-byte value", "for code aaaaaaaa"],
        ["argument 0 is any 4-byte value, code bbbbbbbb"],
    ]


@at_both_widths
def test_a_program_with_nothing_to_tune_has_a_page(show, store):
    recorded(store, MARKUP, Part(MARKUP, "left", "it calls barrier", 1, cure="declare it"))
    page = page_of(show(), SHOWN)
    expect(page.locator("#left .part")).to_have_text(f"100%{SHOWN}it calls barrier")
    expect(page.locator("#list")).to_be_hidden()
    assert "declare it" in page.locator("#program").inner_text() and page.locator("img").count() == 0


@at_both_widths
@pytest.mark.parametrize("is_served", [False, True])
def test_a_variant_counts_only_if_a_run_gets_it_and_names_its_rival(show, store, monkeypatch, is_served):
    monkeypatch.setattr("lwstune.store.programs.variant_for_a_plan", lambda *_: is_served)
    times = {"time_ns": 450, "plain_time_ns": 900, "build_ns": 5 * 450}
    target = {"fingerprint": "0" * 32, "address_bits": 64, "has_double": False}
    variant = StoredVariant(specialization=(("restrict", ()),), local_size=(4, 4, 1), **times, **target)
    part = part_for(stored(store, "rewritten", 1000, specialized=Specialized(variant)), "waiting", "")
    recorded(store, "short", replace(part, share=1, launches=10))
    page = page_of(show(), "short")
    expect(page.locator(".figures b").first).to_have_text("4.00x" if is_served else "2.00x")
    assert ("a variant, 2.00x as fast as 4x4x1" in page.locator("#changed").inner_text()) == is_served
    page.locator(".launch > a").click()
    expect(page.locator(".details")).to_contain_text("(4x4x1, which took 0.90 us beside it)")


@at_both_widths
def test_a_learned_program_shows_its_speed_over_the_run(show, store):
    row = stored(store, "learned", mode="live", program="learner", bytes_moved=0)
    pace = (0, 0, 0, 0), (1, 100, 0, 0), (2, 180, 20, 30), (3, 580, 420, 30)
    run = Run(3, trials=30, learned=1, wall_gain=3.9, codes=(row.code,), pace=pace)
    parts = Part(row.kernel, "changed", "", 0.8, 420, 0.6), Part(row.kernel, "waiting", "not yet", 0.2, 160)
    first = {"name": "learner", "devices": (row.device,), "kind": "learning", "seen_at": row.tuned_at, "parts": parts}
    later = {
        "kind": "run",
        "seen_at": "2026-02-01T00:00:00.000000Z",
        "parts": (replace(parts[0], share=1, saved=0.75),),
    }
    store.merge([Program(**first, run=run), Program(**first | later, run=Run(codes=run.codes, keys=(row.launch.key,)))])
    page = page_of(show(), "learner")
    for tab, gains in ("Run 2026-02", ["4.00x"]), ("Run that learned", ["2.50x", "3.90x"]):
        page.get_by_role("link", name=re.compile(tab.replace(" ", " ?"))).click()
        expect(page.locator(".figures b", has_text="x")).to_have_text(gains)
        expect(page.locator("#changed")).to_contain_text("learned: driver's choice \u2192 4x4x1")
        bars = page.locator(".plot > *").all()
        assert [bar.get_attribute("class") for bar in bars] == ["left", "waiting", "changed"]
        assert bars[2].bounding_box()["height"] == pytest.approx(4 * bars[0].bounding_box()["height"], rel=0.02)


@at_both_widths
@pytest.mark.parametrize("edited", [False, True])
def test_a_run_that_timed_only_some_kernels_says_so_and_yields_to_their_recording(show, store, edited):
    row = stored(store, "big")
    recorded(store, "partly", (row, 0.5), Part("small", "left", "it calls barrier", 0.5))
    parts = Part(row.kernel, "changed", "", 1, 20, 0.75), Part("small", "left", "it calls barrier", 0, 20)
    run, later = Run(untimed=20, codes=("b" * 32 if edited else row.code,)), "2999-01-01T00:00:00.000000Z"
    store.merge([Program(name="partly", devices=(row.device,), kind="run", seen_at=later, parts=parts, run=run)])
    page = page_of(show(), "partly")
    expect(page.locator(".figures b").first).to_have_text("4.00x" if edited else "1.60x")
    page.locator("nav a", has_text="Run").click()
    expect(page.locator(".figures")).to_contain_text("4.00xin the launches that were timed")
    expect(page.locator(".figures")).to_contain_text("by the times stored with the sizes")
    expect(page.locator(".warning")).to_contain_text("20 launches, including every launch of small")


@at_both_widths
def test_a_link_to_what_is_gone_says_so(show):
    page = show()
    for name in "launch", "program", "device":
        page.evaluate("scrollTo(0, 1e6)")
        page.goto(f"{page.url.partition('#')[0]}#{name}=0123456789ab")
        expect(page.get_by_role("alert")).to_contain_text(f"That {name} is not in this report")
        expect(page.get_by_role("alert")).to_be_in_viewport()
    page.locator("#home").click()
    expect(page.get_by_role("alert")).to_be_hidden()


@at_both_widths
def test_sorting_while_scrolled_goes_to_the_top_of_the_list(show, store):
    store.merge(entry for n in range(50) for entry in entries(f"k{n}", DEVICES[0], 100 + n))
    page = show()
    page.locator(".launch").nth(40).scroll_into_view_if_needed()
    expect(page.locator(".launch").first).not_to_be_in_viewport()
    page.get_by_role("button", name="time").click()
    head, first = (page.locator(selector).first.bounding_box() for selector in ("#head", ".launch"))
    assert first["y"] == pytest.approx(head["y"] + head["height"], abs=1)


@at_both_widths
def test_a_devices_link_keeps_the_sort(show):
    page = show()
    page.get_by_role("button", name="time").click()
    page.locator("#devices").get_by_text("Adreno").click()
    expect(page.locator(".launch > .line > :nth-child(3)")).to_have_text(["1.00 us", "0.80 us"])
    page.locator("#filter").click()
    expect(page.locator(".launch")).to_have_count(5)
    assert column(page, 3)[0] == "1.90 us"


@at_both_widths
def test_a_search_finds_notes(show, store):
    stored(store, "hasty", cut_short=True)
    page = show()
    for words, name in ('"cut short"', "hasty"), ("without samples", "slim"), ("race", SHOWN):
        page.get_by_role("searchbox").fill(words)
        expect(page.locator(".launch > .line code")).to_have_text([name])


@at_both_widths
def test_a_wide_heat_map_has_a_colour_key_and_keeps_its_row_labels(show, store):
    tried = [Candidate((x, y, 1), (9, 500 + 20 * x)) for x in range(1, 40) for y in (2, 4)]
    stored(store, "wide", candidates=tuple(tried))
    page = show()
    page.locator(".launch", has_text="wide").locator("a").click()
    colours = "cells => cells.map(cell => getComputedStyle(cell).backgroundColor)"
    used = set(page.locator(".grid td[title]").evaluate_all(colours))
    assert len(used) == 4 and used <= set(page.locator(".key span").evaluate_all(colours))
    box = page.locator(".details .scrolls").first
    assert box.evaluate("box => { box.scrollIntoView({block: 'center'}); box.scrollLeft = 1e6; return box.scrollLeft }")
    expect(page.locator(".grid .label")).to_have_text(["2x1", "4x1"])
    expect(page.locator(".grid .label").last).to_be_in_viewport(ratio=0.9)
