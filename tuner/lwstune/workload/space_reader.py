"""What a user writes about parameters, checked and turned into a Space. Suites and Kernel share it."""

import operator
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from math import log2, prod
from typing import Any, SupportsInt

import msgspec

from lwstune.errors import InputError
from lwstune.workload.config import Config, Parameters, show_parameters
from lwstune.workload.expressions import Term, evaluate, names_in, read_expression
from lwstune.workload.key import Size
from lwstune.workload.sampling import MOST_STEPS, SettingWalk
from lwstune.workload.sizes import Limits
from lwstune.workload.space import ANY_DEVICE, LOCAL_NAMES, Choices, Excluded, Space, values_of

MAX_PARAMETERS = 64
MAX_VALUES = 4096  # of one parameter
MAX_RESTRICTIONS = 256

_NAME = re.compile(r"[A-Za-z_]\w{0,99}", re.ASCII)
_WORD = re.compile(r"[\w.+-]{1,100}", re.ASCII)  # nothing that could end its -D option
_MOST_DEVICES = Limits(256, (256, 256, 64))
_FIRST_GROUP = 64  # work-items, in a local size that nobody gave
_TRIED_FOR_DEFAULT = 20_000  # configs
_TRIED_FOR_ZEROS = 1000  # settings
_SIZES_FOR_A_SETTING = 100  # about what one costs to look through


class SpaceReader:
    """`constants` are a suite's shapes."""

    def __init__(self, parameters: Mapping[str, Iterable[Any]], constants: Mapping[str, int] | None = None) -> None:
        self._constants = constants or {}
        self.choices = _read_choices(parameters, self._constants)
        self._names = {name: any(isinstance(value, str) for value in values) for name, values in self.choices}
        self._local_names = {name: False for name in LOCAL_NAMES if name not in self._constants}

    def refuse_clashes(self, options: Sequence[str]) -> None:
        for option in options:
            if option[:2] in ("-D", "-U") and option[2:].partition("=")[0] in self._names:
                raise InputError(f"options: {option} sets a parameter; leave it out, and give its value in `default`")

    def term(self, given: Any, field: str, local_names: bool = True) -> Term:
        if isinstance(given, str):
            names = self._names | self._local_names if local_names else self._names
            return read_expression(given, field, self._constants, names)
        if not isinstance(given, SupportsInt) or int(given) != given:
            raise InputError(f"{field}: {given!r:.60} is not a whole number; give one, or an expression as a string")
        return int(given)

    def read(
        self,
        default: Mapping[str, Any] | None,
        restrictions: Iterable[str],
        sizes: tuple[Sequence[Term], Sequence[Term] | None],
        guarded: bool,
        arguments: tuple[tuple[int, str], ...] = (),
    ) -> tuple[Space, Config]:
        """The space and its default. `sizes` are the global and the local one, as `term` gives them."""
        global_size, local_size = sizes
        if local_size is not None and len(local_size) != len(global_size):
            raise InputError(f"local_size: needs {len(global_size)} values, as global_size has")
        tied = tuple(local_size) if local_size and any(isinstance(term, str) for term in local_size) else None
        own_size = tuple(map(int, local_size)) if local_size and not tied else None
        in_order = tuple(sorted((name, tuple(sorted(values, key=_by_kind))) for name, values in self.choices))
        space = Space(in_order, (), self.restrictions(restrictions), tuple(global_size), tied, arguments)
        config = _first_legal(space, self._narrowed(default or {}), own_size, guarded)
        return replace(space, default=config.parameters), config

    def restrictions(self, given: Iterable[str]) -> tuple[str, ...]:
        listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        if len(listed) > MAX_RESTRICTIONS or not all(isinstance(text, str) for text in listed):
            raise InputError(f'restrictions: give at most {MAX_RESTRICTIONS}, each a string such as "TILE % WPT == 0"')
        terms = {text: self.term(text, "restrictions") for text in listed}
        for text, term in terms.items():
            if term == 0:
                raise InputError(f"restrictions: `{text}` is never true, so nothing is left; change it")
        return tuple(sorted({term for term in terms.values() if isinstance(term, str)}))

    def _narrowed(self, default: Mapping[str, Any]) -> Choices:
        """The choices, with just one value for each parameter that `default` names."""
        choices = dict(self.choices)
        spellings = {name.lower(): name for name in choices}
        if not isinstance(default, Mapping):
            raise InputError("default: give a value by name for each parameter")
        for written, given in default.items():
            if (name := spellings.get(str(written).lower())) is None:
                raise InputError(f"default: `{written}` is not a parameter; they are {', '.join(choices) or 'none'}")
            if (value := _read_value(given, f"default: {name}")) not in choices[name]:
                raise InputError(f"default: {name} = {value} is not among its values; add it to `parameters`")
            choices[name] = (value,)
        return tuple(choices.items())


def _by_kind(value: int | str) -> tuple[bool, int | str]:
    return isinstance(value, str), value


def _read_choices(parameters: Mapping[str, Iterable[Any]], constants: Mapping[str, int]) -> Choices:
    if not isinstance(parameters, Mapping) or len(parameters) > MAX_PARAMETERS:
        raise InputError(f"parameters: give a list of values by name, for at most {MAX_PARAMETERS} names")
    taken = {*constants, *LOCAL_NAMES}
    choices = []
    for name, values in parameters.items():
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise InputError(f"parameters: {name!r} cannot name a macro; use letters, digits and _")
        if name.lower() in taken:
            raise InputError(f"parameters: `{name}` is taken, in any letter case, by another name; rename one")
        taken.add(name.lower())
        is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
        listed = list(islice(values, MAX_VALUES + 1)) if is_list else []
        if not 0 < len(listed) <= MAX_VALUES:
            raise InputError(f"parameters: {name}: give a list of 1 to {MAX_VALUES} values, such as [8, 16]")
        choices.append((name, tuple(dict.fromkeys(_read_value(value, f"parameters: {name}") for value in listed))))
    return tuple(choices)


def _read_value(value: Any, field: str) -> int | str:
    if isinstance(value, str) and _WORD.fullmatch(value):
        return str(value)
    if hasattr(value, "__index__") and abs(operator.index(value)) < 2**63:
        return int(value)
    raise InputError(f"{field}: {value!r:.60} is neither a 64-bit integer nor one word of letters, digits and _ . + -")


def _first_legal(space: Space, choices: Choices, own_size: Size | None, guarded: bool) -> Config:
    walk = SettingWalk(choices, space.restrictions)
    if all(len(values) == 1 for _, values in choices):
        setting = tuple(sorted((name, values[0]) for name, values in choices))
        try:
            return _default_with(space, setting, own_size, guarded)
        except Excluded as error:
            if not setting:
                raise InputError(f"{error}; change it, or give another `local_size`") from None
            raise InputError(f"default: {show_parameters(setting)} is outside the space ({error}); change it") from None
    searches_sizes = space.needs_local_size and not (space.local_size or own_size)
    most = _TRIED_FOR_DEFAULT // (_SIZES_FOR_A_SETTING if searches_sizes else 1)
    tried, example = 0, ""
    for setting in islice(walk.in_order(), most):
        try:
            return _default_with(space, setting, own_size, guarded)
        except Excluded as error:
            tried, example = tried + 1, example or f" (at {show_parameters(setting)}, {error})"
    if not space.restrictions:
        raise InputError(f"parameters: no setting that was tried is legal{example}; change them or the sizes")
    if tried == most or walk.steps >= MOST_STEPS:
        raise InputError(f"restrictions: no setting that was tried is legal{example}; loosen them, or give a `default`")
    raise InputError(f"restrictions: they leave no legal setting{example}; loosen them, or change `default`")


def _default_with(space: Space, setting: Parameters, own_size: Size | None, guarded: bool) -> Config:
    if space.local_size or own_size or not space.needs_local_size:
        config = Config(space.tied_size(setting) or own_size, setting)
        space.geometry(config, guarded)
        return config
    for limits in (_MOST_DEVICES, ANY_DEVICE):
        if found := [config.local_size or () for config in space.configs(setting, guarded, limits)]:
            return Config(min(found, key=lambda size: (abs(log2(prod(size) / _FIRST_GROUP)), size[::-1])), setting)
    raise Excluded("restrictions: they leave no legal local size")


def refuse_division_by_zero(space: Space, default: Config, guarded: bool) -> None:
    """Looks at every setting of a small space, and at a sample of a large one. The search skips any that it missed."""
    walk = SettingWalk(space.parameters, space.restrictions)
    for setting in walk.sample(_TRIED_FOR_ZEROS, random.Random(0)):
        try:
            space.geometry(Config(space.tied_size(setting) or default.local_size, setting), guarded)
        except Excluded:
            continue
    list(space.configs(default.parameters, guarded, _MOST_DEVICES))


def largest_value(space: Space, term: str, default: Config) -> int:
    """Over the settings that a sample finds. A local size that is searched counts as each power of two."""
    tied = space.local_size or ()
    names = names_in(term) | {name for extent in tied for name in names_in(extent)}
    choices = [choice for choice in space.parameters if choice[0] in names]
    powers = tuple(1 << power for power in range(13))
    choices += [(name, powers) for name in LOCAL_NAMES[: len(space.global_size)] if name in names and not tied]
    at_default = values_of(default)
    found = []
    for setting in [(), *SettingWalk(tuple(choices), space.restrictions).sample(MAX_VALUES, random.Random(0))]:
        values = at_default | dict(setting)
        try:
            values |= {name: evaluate(extent, values) for name, extent in zip(LOCAL_NAMES, tied, strict=False)}
            found.append(evaluate(term, values))
        except ZeroDivisionError:
            continue
    return max(found, default=0)


def stored_space(text: str) -> Space:
    """The Space whose `text` this is. It is checked as a user's is, since it may come from any file."""
    try:
        space = msgspec.json.decode(text, type=Space)
    except msgspec.DecodeError as error:
        raise InputError(f"space: {error}") from None
    reader = SpaceReader(dict(space.parameters))
    terms = [*space.restrictions, *space.global_size, *(term for _, term in space.arguments)]
    if any(reader.term(term, "space") != term for term in terms) or not 1 <= len(space.global_size) <= 3:
        raise InputError("space: is not as lwstune writes it")
    if any(reader.term(term, "space", local_names=False) != term for term in space.local_size or ()):
        raise InputError("space: is not as lwstune writes it")
    return space
