import json
from html.parser import HTMLParser
from xml.etree import ElementTree

from markdown_it import MarkdownIt

from lwstune.check import formats
from lwstune.check.gate import Finding
from lwstune.workload.results import Candidate
from support import board, made_up, write_suite

MARKUP = """</script><img src=x onerror='f("1")'>[bold]*a*|[b](c)`d`&amp;\x1b[31m"""
SHOWN = MARKUP.replace("\x1b", "\\x1b")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def stock(store, tmp_path):
    (workload,) = write_suite(tmp_path, "", f"global_size = [64, 8]\nconfig_id = {json.dumps(MARKUP)}")
    tried = (
        Candidate(None, (9,), (2000,)),
        Candidate((4, 2), (9,), (1000,)),
        Candidate((8, 2), (5,), (), "wrong_output", MARKUP),
    )
    for day, driver in enumerate(["r1", MARKUP], 1):
        store.merge(made_up(workload, board(MARKUP, driver=driver), (4, 2), day, candidates=tried))


def test_the_page_is_self_contained_and_markup_stays_text(store, cli, tmp_path):
    stock(store, tmp_path)
    cli("report", "-o", "report.html")
    page = Page((tmp_path / "report.html").read_text())
    assert [tag for tag, _ in page.tags].count("script") == 2
    assert not [attributes for _, attributes in page.tags if {"src", "href"} & set(attributes)]
    # The device once. In each driver's row the config_id, the rejection and, in the history, the driver.
    assert page.text.count(MARKUP) == 7
    speedups, heat_map, history, _, _ = (
        json.loads(found["data-figure"]) for _, found in page.tags if "data-figure" in found
    )
    assert "<" not in speedups["data"][0]["customdata"][0] + history["data"][0]["text"][1]
    assert heat_map["data"][0]["z"] == [[2.0, None, None], [None, 1.0, None]]
    assert {trace["name"]: trace["x"] for trace in heat_map["data"][1:]} == {
        "winner": ["4"],
        "default": ["driver's"],
        "rejected": ["8"],
    }
    assert "90%" in page.text


def test_markup_stays_text_in_the_terminal(store, cli, tmp_path):
    stock(store, tmp_path)
    shown = cli("show", MARKUP).out
    assert "*1.00" in shown and f"Rejected 8x2 (wrong_output): {SHOWN}" in shown and "90% of copy" in shown
    for text in (shown, cli("list").out):
        assert text.count(SHOWN) >= 2 and "\x1b" not in text
    assert cli("list", "--json").json[0]["config_id"] == MARKUP
    cli("show", "absent", status=1)


def test_markup_stays_text_in_the_gates_formats():
    findings = [Finding(MARKUP, board(MARKUP).id, "regressed", [MARKUP + "\nline"])]
    case = ElementTree.fromstring(formats.as_junit(findings)).find(".//testcase")
    assert (case.get("name"), case.get("classname"), case[0].text) == (SHOWN, SHOWN, SHOWN + "\nline")
    page = Page(MarkdownIt("commonmark").enable("table").render(formats.as_markdown(findings)))
    assert {tag for tag, _ in page.tags} == {"h3", "table", "thead", "tbody", "tr", "th", "td"}
    assert page.text.count(SHOWN) == 3
