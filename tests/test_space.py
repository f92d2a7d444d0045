"""Expressions, spaces and the search among builds. None of it needs a device."""

import random
from math import inf, log2

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lwstune.errors import InputError
from lwstune.search.exploration import Exploration, Setup
from lwstune.search.modes import MODES
from lwstune.search.search import Problem, search
from lwstune.tuning.parameter_builds import ParameterBuilds
from lwstune.workload.config import Config
from lwstune.workload.expressions import evaluate, read_expression
from lwstune.workload.results import Built, Failure
from lwstune.workload.sizes import Limits
from lwstune.workload.space_reader import stored_space
from records import board
from support import write_suite

LEAVES = st.sampled_from(["a", "b", "n", "0", "1", "7"])
FORMS = ["({} + {})", "({} - {})", "({} * {})", "({} // {})", "({} % {})", "({} < {})", "({} == -{})", "min({}, {})"]
TEXTS = st.recursive(LEAVES, lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner), max_leaves=8)


@given(TEXTS, st.integers(-9, 9), st.integers(-9, 9), st.integers(-9, 9))
def test_an_expression_means_what_python_means(text, a, b, n):
    def outcome(compute):
        try:
            return int(compute())
        except (ZeroDivisionError, InputError):
            return "undefined"

    ours = outcome(
        lambda: evaluate(read_expression(text.upper(), "f", {"n": n}, {"a": False, "b": False}), {"a": a, "b": b})
    )
    assert ours == outcome(lambda: eval(text, {"a": a, "b": b, "n": n}))


@pytest.mark.parametrize(
    ("text", "value"),
    [("ceil_div(7, a)", 3), ("round_up(7, a)", 9), ("1 < a < 3", 0), ("not a or T == 'half'", 1), ("0x10 and a", 1)],
)
def test_the_rest_of_the_language(text, value):
    assert evaluate(read_expression(text, "f", {}, {"a": False, "T": True}), {"a": 3, "T": "half"}) == value


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').system('touch ran')",
        "open('ran', 'w')",
        "(1).__class__",
        "9 ** 9 ** 9",
        "'x' * 99",
        "[TILE for TILE in (1,)]",
        "TILE if TILE else 1",
        "TILE / 2",
        "1.5",
        "1or TILE",
        "",
    ],
)
def test_a_suite_cannot_run_python(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="restrictions: "):
        write_suite(tmp_path, "", f'global_size = [8]\nparameters = {{ TILE = [1] }}\nrestrictions = ["{text}"]')
    assert not (tmp_path / "ran").exists()


BAD = {
    'restrictions = ["TYLE > 1"]': "restrictions: .*unknown name `TYLE`",
    'restrictions = ["TILE // (TILE - 4) < 99"]': "restrictions: .*divides by zero at TILE=4",
    'restrictions = ["TILE > 9"]': "restrictions: they leave no legal setting",
    'restrictions = ["local_x > 99"]': "restrictions: they leave no legal",
    'restrictions = ["T > 1"]': "restrictions: .*holds words",
    f'restrictions = ["{"1 + " * 300}1"]': "restrictions: .*limit of 1000",
    f'restrictions = ["{"-" * 40}1"]': "restrictions: .*limit of 32",
    "default = { TILE = 3 }": "default: TILE = 3 is not among",
    "default = { WIDTH = 2 }": "default: `width` is not a parameter",
    'default = { TILE = 2, T = "int" }\nrestrictions = ["TILE > 2"]': "default: .*outside the space",
    'local_size = ["8 // (TILE - 4) // -4"]': "local_size: .*divides by zero",
    'options = "-DTILE=2"': "options: -DTILE=2 sets a parameter",
    "shapes = [{ tile = 1 }]": "parameters: `TILE` is taken",
    'args = [{ dtype = "s32", value = "1 // (4 - TILE)" }]': r"args\[0\]: .*divides by zero at TILE=4",
    'args = [{ dtype = "f32", shape = ["WIDTH"] }]': r"args\[0\]: shape: .*unknown name",
    'args = [{ dtype = "f32", shape = [4], compare = "mean" }]': r"args\[0\]: compare: unknown value",
}


@pytest.mark.parametrize("line", BAD, ids=lambda line: line[:40])
def test_bad_input_is_refused_as_the_suite_is_read(tmp_path, line):
    with pytest.raises(InputError, match=BAD[line]):
        write_suite(tmp_path, "", f'global_size = [8]\nparameters = {{ TILE = [2, 4], T = ["int", "uint"] }}\n{line}')


@pytest.mark.parametrize("values", ['["a -DB"]', '["a\\"b"]', "[1.5]", "[]", "4"])
def test_a_value_cannot_escape_its_option(tmp_path, values):
    with pytest.raises(InputError, match="parameters: T: "):
        write_suite(tmp_path, "", f"global_size = [8]\nparameters = {{ T = {values} }}")


def test_the_default_is_the_first_legal_setting(tmp_path):
    entry = """
        global_size = [12]
        parameters = { Tile = [8, 6, 4], WPT = [0, 3, 2] }
        restrictions = ["TILE % wpt == 0", "WPT > 0"]
        local_size = ["tile"]
    """
    (workload,) = write_suite(tmp_path, "", entry)
    assert (workload.default_options, workload.default_size) == (("-DTile=6", "-DWPT=3"), (6,))
    assert stored_space(workload.launch.space) == workload.space


def test_only_a_space_changes_the_key(tmp_path):
    def key(entry):
        return write_suite(tmp_path, "", entry)[0].launch.key

    assert key("global_size = [96]") == key('shapes = [{ W = 32 }]\nglobal_size = ["03 * w"]\nrestrictions = ["w > 1"]')
    assert key("global_size = [96]") == key('global_size = ["round_up(90, 32)"]')
    spaces = ["A = [1, 2] }", "A = [1, 2, 3] }", "A = [2, 1] }", 'A = [1, 2] }\nrestrictions = ["A < 2"]']
    assert len({key("global_size = [96]"), *(key(f"global_size = [96]\nparameters = {{ {s}") for s in spaces)}) == 5


class Machine:
    """A scripted device and build pool. Time passes only when they say so."""

    slots, disturbs_timing = 4, False

    def __init__(self, ns, build_s=lambda values: 1.0, wrong=lambda values: False):
        self.ns, self.build_s, self.wrong = ns, build_s, wrong
        self.now, self.ends, self.started, self.random = 0.0, {}, [], random.Random(0)

    pending = property(lambda self: list(self.ends))

    def start(self, build):
        self.started.append(build)
        self.ends[build] = self.now + self.build_s(dict(build.parameters))

    def finished(self, seconds):
        build = min(self.ends, key=self.ends.get)
        self.now = max(self.now, self.ends.pop(build))
        return [Built(build, self.build_s(dict(build.parameters)))]

    def abandon(self):
        self.ends.clear()

    def time(self, configs, seconds):
        assert not (self.disturbs_timing and self.ends)
        return [round(self.ns(dict(c.parameters)) * self.random.lognormvariate(0, 0.003)) for c in configs]

    def verify(self, config):
        return Failure("wrong_output", "scripted") if self.wrong(dict(config.parameters)) else None

    def search(self, workload, **plan):
        builds = ParameterBuilds(workload, workload.space, board(), lambda build: Limits(256, (256,) * 3))
        default = Config(workload.default_size, workload.default_parameters)
        exploration = Exploration(Setup(builds, self, default.build, **plan), MODES["normal"])
        problem = Problem((), lambda config: 0, default, exploration=exploration)
        return search(problem, self, MODES["normal"], inf, lambda: self.now)


def space_of(folder, names, values):
    listed = ", ".join(f"{name} = {values}" for name in names)
    entry = f'global_size = [8]\nlocal_size = ["min(A, 1)"]\nparameters = {{ {listed} }}\nrestrictions = ["A <= B"]'
    return write_suite(folder, "", entry)[0]


def bowl(values):
    return 1e6 * (1 + 0.1 * sum(abs(log2(value) - 2 - ord(name) // 2 % 4) for name, value in values.items()))


def test_ten_million_settings_take_a_few_hundred_builds(tmp_path):
    machine = Machine(bowl)
    result = machine.search(space_of(tmp_path, "ABCDEFG", [2**power for power in range(10)]))
    assert bowl(dict(result.config.parameters)) <= 1.1e6
    assert len(machine.started) == len(set(machine.started)) <= 300
    assert all(dict(build.parameters)["A"] <= dict(build.parameters)["B"] for build in machine.started)


def test_dear_builds_are_put_off(tmp_path):
    workload = space_of(tmp_path, "ABCD", [1, 2, 4, 8, 16, 32])
    even, dear = Machine(lambda values: 1e6), Machine(lambda values: 1e6, build_s=lambda values: values["D"])
    for machine in (even, dear):
        machine.search(workload)
    mean_d = [sum(dict(b.parameters)["D"] for b in m.started) / len(m.started) for m in (even, dear)]
    assert mean_d[1] < 0.7 * mean_d[0]


def test_wrong_settings_do_not_lead_the_search_and_a_cpu_never_builds_while_it_times(tmp_path):
    machine = Machine(lambda values: 1e4 if values["C"] == 32 else bowl(values), wrong=lambda values: values["C"] == 32)
    machine.disturbs_timing = True
    result = machine.search(space_of(tmp_path, "ABC", [1, 2, 4, 8, 16, 32]))
    assert bowl(dict(result.config.parameters)) == 1e6
    assert {dict(c.parameters)["C"] for c in result.candidates if c.status == "wrong_output"} == {32}
