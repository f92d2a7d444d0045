import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from lwstune.check import formats
from lwstune.check.gate import Finding
from lwstune.cli import main
from lwstune.families import multiply, winograd
from lwstune.report import candidates
from lwstune.report.variants import could_gain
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


def test_the_page_is_self_contained_and_no_name_ends_its_script(store, cli, tmp_path):
    stock(store, tmp_path)
    cli("report", "-o", "report.html")
    tags = Page((tmp_path / "report.html").read_text()).tags
    assert [tag for tag, _ in tags].count("script") == 2
    assert not [attributes for _, attributes in tags if {"src", "href"} & set(attributes)]


def test_a_size_that_was_launched_once_is_compared_with_first_launches(store, cli, tmp_path):
    """Every first launch is twenty times as slow here, and the device has halved its speed by the final round."""
    (workload,) = write_suite(tmp_path, "", "global_size = [64]")
    tried = (
        Candidate(None, (20_000, 1000, 1000), (2000,)),
        Candidate((4,), (10_000, 500, 500), (1000,)),
        Candidate((8,), (11_000, 550, 550)),
        Candidate((16,), (11_000,)),
        Candidate((32,), (50_000,)),
    )
    store.merge(entries := made_up(workload, board(), (4,), candidates=tried))
    cells = candidates.compare(entries[0])
    assert [cell.relative for cell in cells] == pytest.approx([2, 1, 1.1, 1.1, 5])
    assert [cell.timed_once for cell in cells] == [False, False, False, True, True]
    assert "*1.00 1.10 ~1.10 ~5.00" in " ".join(cli("show", workload.config_id).out.split())


def test_show_explains_what_the_map_cannot_hold(store, cli, tmp_path):
    (workload,) = write_suite(tmp_path, "", "global_size = [64, 8]")
    tried = Candidate(None, (9,), (2000,)), Candidate((4, 2), (9,), (1000,)), Candidate((8, 2))
    store.merge(made_up(workload, board(), (4, 2), candidates=tried, yardstick_ns=1500))
    shown = " ".join(cli("show", workload.config_id).out.split())
    assert "150% of copy" in shown and "Over 100% of copy:" in shown and "y \\ x 4 8" in shown
    assert "2 *1.00 . The driver's choice: t2.00 A dot" in shown


def test_show_says_that_a_slim_built_in_has_no_samples_and_asks_for_no_new_search(store, cli):
    workload = multiply.operation("f32", [8]).workload
    store.merge(made_up(workload, board(), (2, 1, 1), candidates=()))
    shown = cli("show", workload.config_id).out
    assert "imported without its samples" in shown and "again" not in shown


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


def test_a_size_that_not_every_reader_gets_as_exact_says_so(store, cli, tmp_path):
    built_in = winograd.operation("f32", (1, 14, 14, 64)).workload
    (own,) = write_suite(tmp_path, "", 'global_size = [61]\noptions = "-cl-std=CL2.0"')
    store.merge(made_up(built_in, board(), (16, 4, 1)) + made_up(own, board(), (61,), group_blind=True))
    assert "earlier kernel" not in (listed := cli("list").out) and "non-uniform" not in listed
    store.merge(made_up(built_in, board("old"), (16, 4, 1), code="0" * 32)[:1])
    store.merge(made_up(own, board(), (16,), day=2, group_blind=True))
    cli("report", "-o", "report.html")
    for text in cli("list").out, (tmp_path / "report.html").read_text():
        assert text.count("earlier kernel: tune again") == text.count("non-uniform groups") == 1


def test_launches_of_one_name_can_be_told_apart_and_give_the_global_size_to_launch(store, cli, tmp_path):
    (workload,) = write_suite(tmp_path, "", 'global_size = [61]\nguarded = true\noptions = "-DN=3"')
    store.merge(made_up(workload, board(), (16,), arguments=("scalar 4",), scalars=((0, 7),)))
    cli("report", "-o", "report.html")
    for text in cli("show", workload.config_id).out, (tmp_path / "report.html").read_text():
        assert "size 61 (the winner is launched over 64)" in text and "built with -DN=3; argument 0 is 7" in text


@pytest.mark.parametrize("group_blind", [False, True])
def test_show_gives_each_reason_once_and_warns_that_losers_may_be_wrong(store, cli, tmp_path, group_blind):
    (workload,) = write_suite(tmp_path, "", "global_size = [64]")
    wrong = (Candidate((x,), (5,), (), "wrong_output", "differs") for x in (16, 32))
    tried = Candidate((4,), (9,), (1000,)), Candidate((64,), (90,)), *wrong
    store.merge(made_up(workload, board(), (4,), candidates=tried, group_blind=group_blind))
    shown = cli("show", workload.config_id).out
    assert "Rejected 16, 32 (wrong_output): differs" in shown
    assert ("never have been checked" in shown) != group_blind


def test_an_interrupted_report_claims_to_have_stored_nothing(store, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    stock(store, tmp_path)
    monkeypatch.setattr("lwstune.report.page.render", interrupt)
    result = CliRunner().invoke(main, ["report", "-o", str(tmp_path / "report.html"), "--db", str(store.path)])
    assert (result.exit_code, result.output.strip()) == (130, "Interrupted.")


def test_no_variant_is_advised_for_a_kernel_whose_output_changed_with_its_size(tmp_path):
    (workload,) = write_suite(tmp_path, "", "global_size = [64]")
    for changed, advised in ((False, ["k"]), (True, [])):
        tuning, _ = made_up(workload, board(), None, group_blind=True, size_sensitive=changed)
        assert could_gain([tuning]) == advised
