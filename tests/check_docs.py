"""Runs the examples in the manual, and follows their links: `pytest -n 2 tests/check_docs.py`.

Each page runs from top to bottom in a process, a folder and a home of its own. A block's language says what is done
with it, and a block with none holds shell commands:

    sh          each command must succeed; those that match NOT_HERE are only parsed, if they are lwstune's
    python      run, with the names that earlier blocks of the page defined
    toml        tuned as a suite, or only loaded if it names its file for a later command
    c           built as OpenCL C, unless it names its file for a later block
    sql         must find one row for the config_id in the page's last `lwstune lookup`
    yaml        the lwstune commands in it are parsed
    text, json  shown only

A block whose first line is a comment with a file's name, such as `// blur.cl`, is saved under that name.
`doc_givens.py` supplies what a page leaves to its reader. Every target of `--on` is this machine, as in `boards.py`.
"""

import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import pytest
from markdown_it import MarkdownIt

from boards import behind_adb, over_ssh
from lwstune.cli import main as lwstune

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]

# Sample output and diagrams in a block that has no language.
NOT_COMMANDS = re.compile(r"\Alwstune: | -> ")
# Commands that install or build the project, measure for minutes, name another machine, or have a blank to fill in.
NOT_HERE = re.compile(
    r"^(sudo|apt-get|pip|make)\b|^(python|sh) (benchmarks|scripts)/|://(?!127\.0\.0\.1:8786\b)|^[^#]* CONFIG_ID\b"
)
SCHEDULER = "tcp://127.0.0.1:8786"
# Short searches, and no verdict that hangs on a time. An option that the page gives comes later, and so wins.
QUICKLY = """
lwstune() {
    case $1 in
        tune | optimize) set -- "$1" --mode rapid "${@:2}" ;;
        check) set -- "$1" --mode rapid --limit 10000 "${@:2}" ;;
    esac
    python -m lwstune "$@"
}
"""


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def inline(page, *types):
    return [child for token in tokens(page) for child in token.children or () if child.type in types]


def commands(text):
    lines = map(str.strip, text.replace("\\\n", " ").splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def parse(command):
    """Raises if an lwstune command would be refused for its flags or their values."""
    program, *words = shlex.split(command, comments=True)
    if program == "lwstune":
        lwstune.commands[words[0]].make_context(words[0], words[1:])


class Reader:
    """Follows one page, in the working directory."""

    def __init__(self, names, servers):
        self.names, self.servers = names, servers
        self.shell_state = QUICKLY
        self.scheduler = self.config_id = None

    def follow(self, language, text, where):
        if named := re.match(r"(?:#|//) ([\w-]+\.\w+)\n", text):
            Path(named[1]).write_text(text)
        match language or ("text" if NOT_COMMANDS.search(text) else "sh"):
            case "sh":
                for command in commands(text):
                    self.run(command)
            case "python":
                exec(compile(text, where, "exec"), self.names)
            case "toml" if named:
                from lwstune.suite import load_suites

                load_suites([named[1]])
            case "toml":
                Path("unnamed.toml").write_text(text)
                self.run("lwstune tune unnamed.toml")
            case "c" if named:
                pass
            case "c":
                import pyopencl as cl

                from doc_givens import context

                cl.Program(context(), text).build()
            case "sql":
                self.query(text)
            case "yaml":
                for command in commands(text):
                    if command.startswith(("lwstune ", "- run: lwstune ")):
                        parse(command.removeprefix("- run: "))
            case other:
                assert other in ("text", "json"), f"no rule for a block of {other}"

    def run(self, command):
        print("$", command, flush=True)
        if NOT_HERE.search(command):
            parse(command)
        elif command.startswith(("export ", "cd ")):
            self.shell_state += f"{command}\n"
        elif command.startswith("lwstune scheduler"):
            parse(command)
            self.scheduler = self.serve(["scheduler", "tcp://127.0.0.1:0"])
        else:
            if SCHEDULER in command:  # whatever listens on that port here is not ours
                assert self.scheduler, "the page has started no scheduler"
                command = command.replace(SCHEDULER, self.scheduler)
            if command.startswith("lwstune worker"):
                self.serve(shlex.split(command, comments=True)[1:])
            else:
                done = subprocess.run(["bash", "-ec", self.shell_state + command], stdin=subprocess.DEVNULL)
                assert done.returncode == 0, command
            if command.startswith("lwstune lookup"):
                self.config_id = command.split()[2]

    def serve(self, words):
        """Starts a scheduler or worker that lasts as long as the page, and returns its address."""
        server = subprocess.Popen([sys.executable, "-m", "lwstune", *words], stderr=subprocess.PIPE, text=True)
        self.servers.enter_context(server)
        self.servers.callback(server.kill)
        for line in server.stderr:
            print(line, end="", flush=True)
            if started := re.match(r"(?:Scheduler|Worker) at (\S+)", line):
                return started[1]
        raise AssertionError("it did not start")

    def query(self, text):
        with closing(sqlite3.connect(os.environ["LWSTUNE_DB"])) as db:
            device = db.execute("SELECT platform, model, compute_units FROM devices").fetchone()
            assert len(db.execute(text, [*device, self.config_id]).fetchall()) == 1


def follow(page):
    from doc_givens import supply

    with ExitStack() as servers:
        reader = Reader(supply(page), servers)
        for block in blocks(page):
            print(where := f"{page.name}:{block.map[0] + 1}", flush=True)
            reader.follow(block.info.strip(), block.content, where)
        # A page may end on a launch, and PoCL crashes if the process ends while it compiles for one.
        if "queue" in reader.names:
            reader.names["queue"].finish()


def blocks(page):
    return [token for token in tokens(page) if token.type in ("fence", "code_block")]


@pytest.fixture
def run_page(tmp_path, tmp_path_factory, monkeypatch):
    def run(page, root=ROOT):
        folder, home = tmp_path / "clone", tmp_path / "home"
        for name in ("examples", "tuning_db"):
            shutil.copytree(root / name, folder / name)
        home.mkdir()
        builds = tmp_path_factory.getbasetemp() / "builds"
        over_ssh(tmp_path, monkeypatch).set(POCL_CACHE_DIR=builds)
        behind_adb(tmp_path, monkeypatch).set(POCL_CACHE_DIR=builds)
        (tmp_path / "board" / "home").mkdir()
        (tmp_path / "board" / "home" / "app").symlink_to(folder / "app")
        environment = {f"XDG_{kind}_HOME": str(home / kind) for kind in ("CACHE", "CONFIG", "DATA")} | {
            "HOME": str(home),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "POCL_CACHE_DIR": str(builds),
        }
        return subprocess.run(
            [sys.executable, __file__, page],
            cwd=folder,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )

    return run


def anchors(page):
    """As GitHub makes them."""
    parsed = tokens(page)
    titles = [parsed[index + 1] for index, token in enumerate(parsed) if token.type == "heading_open"]
    texts = ("".join(child.content for child in title.children) for title in titles)
    return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in texts}


def broken_links(page):
    broken = []
    for token in inline(page, "link_open", "image"):
        link = urlsplit(token.attrs.get("href") or token.attrs["src"])
        target = page.parent / unquote(link.path) if link.path else page
        if not link.scheme and not (target.exists() and (not link.fragment or link.fragment in anchors(target))):
            broken.append(link.geturl())
    return broken


def unknown_words(page):
    """Commands and flags in the running text, where they are seldom whole enough to parse."""
    flags = {
        name: {flag for option in command.get_params(click.Context(command)) for flag in option.opts}
        for name, command in lwstune.commands.items()
    }
    unknown = []
    for code in (token.content for token in inline(page, "code_inline")):
        if command := re.match(r"lwstune ([a-z]+)", code):
            known = flags.get(command[1])
        elif code.startswith("--") and page.name != "benchmarks.md":  # whose scripts have flags of their own
            known = set().union(*flags.values())
        else:
            known = flags.get(code.partition(" ")[0])
            if known is None:
                continue
        if known is None or not known.issuperset(re.findall(r"(?<!\S)--[a-z-]+", code.partition(" -- ")[0])):
            unknown.append(code)
    return unknown


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, run_page):
    done = run_page(page)
    if done.returncode:
        pytest.fail(f"{done.stdout}\nexit status {done.returncode}", pytrace=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_named_flags_exist(page):
    assert broken_links(page) == []
    assert unknown_words(page) == []


@pytest.mark.parametrize(
    ("language", "mistake", "complaint"),
    [
        ("", "lwstune tune smoke --quick", "--quick"),
        ("sh", "lwstune worker tls://scheduler.example:8786 --hots a", "--hots"),
        ("yaml", "- run: lwstune check a.toml --base a.jsonl", "--base"),
        ("python", "from lwstune import Kernal", "Kernal"),
        ("toml", '[[workload]]\nop = "pixelwise_mul"\ndtype = "f32"\nshape = [8]\nscael = 2', "scael"),
        ("shell", "true", "no rule"),
    ],
    ids=["flag", "flag not run", "yaml", "name", "field", "language"],
)
def test_a_mistake_in_an_example_fails(language, mistake, complaint, run_page, tmp_path):
    (page := tmp_path / "page.md").write_text(f"```{language}\n{mistake}\n```\n")
    done = run_page(page)
    assert done.returncode != 0
    assert [line for line in done.stdout.splitlines() if complaint in line and re.search("Error|NoSuchOption", line)]


def test_a_mistake_in_the_text_fails(tmp_path):
    text = "# A `b`, c\n[1](#a-b-c) [2](page.md#d) [3](e.md) `tune --force` `run --force` `--fast` `lwstune go`"
    (page := tmp_path / "page.md").write_text(text)
    assert broken_links(page) == ["page.md#d", "e.md"]
    assert unknown_words(page) == ["run --force", "--fast", "lwstune go"]


if __name__ == "__main__":
    follow(Path(sys.argv[1]))
