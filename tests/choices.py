"""Asking Python and the C library which size an unedited program's launch gets, from one database.

A case is plain data: a `verdict`, a `device`, stored `rows` and `launches`, each given by how it differs from the
defaults here. Its kernel takes three buffers, two integers and a float.
"""

import ctypes
import random
import struct
import warnings
from ctypes import POINTER, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p
from dataclasses import replace

import msgspec

from lwstune import Tunings
from lwstune.opencl import verdicts
from lwstune.runtime.warrant import Situation
from lwstune.source.facts import Analysis, Bound, Macro, Races
from lwstune.store import plan
from lwstune.store.database import open_store
from lwstune.workload.key import Launch, compact_json, digest
from lwstune.workload.non_uniform import asked_by
from lwstune.workload.results import Tuning
from lwstune.workload.sizes import Limits, candidates
from records import board
from stand_in import HERE, SOURCES, compile_c

ARGUMENTS = ("buffer 64",) * 3 + ("scalar 4",) * 3
VERDICT = {"blind": True, "race": "", "access": "aA.---", "bounds": [], "deciding": [], "private": 0, "premise": None}
DEVICE = {"cpu": False, "items": 256, "multiple": 32, "required": None, "non_uniform": False, "compiles": False}
LAUNCH = {"global": [1024, 512], "own": None, "offset": None, "sharing": [], "values": [1024, 0, 1.0]}
ROW = {"global_size": [1024, 512], "local_size": [32, 4], "driver": "this", "warrant": "proven", "effort": 20}
UNCHANGED = "unchanged"


class _Device(ctypes.Structure):
    _fields_ = (
        ("names", c_char_p * 3),
        ("facts", c_uint32 * 6),
        ("max_extents", c_uint64 * 3),
        ("max_items", c_uint64),
        ("multiple", c_uint64),
        ("required", c_uint64 * 3),
    )


class _Launch(ctypes.Structure):
    _fields_ = (
        ("names", c_char_p * 3),
        ("sizes", POINTER(c_size_t) * 3),
        ("signatures", c_char_p),
        ("values", POINTER(c_char_p)),
        ("overlaps", c_char_p),
        ("counts", c_uint32 * 3),
    )


def build_library(folder):
    sources = [path for path in SOURCES if path.parent.name != "entry"]
    library = ctypes.CDLL(compile_c(folder / "choose.so", HERE / "choose.c", *sources, "-shared", "-fPIC"))
    library.open_plan.restype = c_void_p
    return library


def _tuple(values):
    return tuple(map(_tuple, values)) if isinstance(values, list | tuple) else values


def _board(driver):
    return board(driver=driver, max_items=1024)


class Case:
    """The verdict's `premise` is None if it has none, and else whether this driver meets it as the others do."""

    def __init__(self, number, given):
        self.kernel, self.given = f"k{number}", given
        self.code, self.options = digest(self.kernel), _tuple(given.get("options", []))
        self.facts, self.device = VERDICT | given.get("verdict", {}), DEVICE | given.get("device", {})

    def verdict(self, driver):
        facts = self.facts
        races = Races(facts["race"], tuple(Bound(*bound) for bound in facts["bounds"]), facts["access"])
        premises = () if facts["premise"] is None else (Macro("cl_tiles", False),)
        found = Analysis(facts["blind"], True, races=races, deciding=_tuple(facts["deciding"]), premises=premises)
        is_blind = facts["blind"] and not (driver == "this" and facts["premise"] is False)
        return replace(found, group_blind=is_blind, private_bytes=facts["private"])

    def tunings(self):
        for number, row in enumerate(self.given["rows"]):
            driver = (ROW | row)["driver"]
            device = _board(driver).id
            subject = verdicts.Subject(self.kernel, self.code, self.options, device)
            verdicts.judged(subject, lambda driver=driver: self.verdict(driver))
            fields = {"config_id": self.kernel, "kernel": self.kernel, "code": self.code, "options": self.options}
            fields |= {"arguments": ARGUMENTS, "time_ns": 1, "default_time_ns": 2, "mode": "normal"}
            fields |= {"tuned_at": f"2026-01-01T00:00:00.{number:06}Z"} | ROW | row | device._asdict()
            yield msgspec.convert(fields, Tuning)

    def limits(self):
        device = self.device
        non_uniform = device["non_uniform"] and bool(asked_by(self.options))
        facts = device["cpu"], device["multiple"], _tuple(device["required"]), non_uniform, device["compiles"]
        return Limits(device["items"], (1024, 1024, 64), _board("this").id.compute_units, *facts)


def _values(launch):
    return {3 + at: struct.pack("=" + "iif"[at], value) for at, value in enumerate(launch["values"])}


def in_python(tunings, case, launch):
    own, offset, scalars = _tuple(launch["own"]), _tuple(launch["offset"]), tuple(enumerate(launch["values"][:2], 3))
    key = case.kernel, case.code, case.options, _tuple(launch["global"]), ARGUMENTS, scalars, False, own, offset
    situation = Situation(case.verdict("this"), _tuple(launch["sharing"]), _values(launch), unedited=True)
    hit = tunings.choose(_board("this"), Launch(None, *key), case.limits(), situation)
    return UNCHANGED if hit.status == "miss" or hit.local_size == own else hit.local_size and list(hit.local_size)


def in_c(library, opened, case, launch):
    identity, device, limits = _board("this").id, case.device, case.limits()
    facts = device["cpu"], device["compiles"], device["non_uniform"], False, bool(case.facts["premise"])
    given_device = _Device(
        tuple(name.encode() for name in (identity.platform, identity.model, identity.driver)),
        (identity.compute_units, *facts),
        *(limits.max_extents, limits.max_items, limits.multiple, limits.required or (0, 0, 0)),
    )
    kinds = {"scalar": 1, "buffer": 4}
    given_launch = _Launch(
        (case.kernel.encode(), bytes.fromhex(case.code), compact_json(case.options)[1:-1].encode()),
        tuple(launch[name] and (c_size_t * 3)(*launch[name]) for name in ("global", "own", "offset")),
        b"".join(struct.pack("=I4xQ", kinds[kind], int(size)) for kind, size in map(str.split, ARGUMENTS)),
        (c_char_p * len(ARGUMENTS))(None, None, None, *_values(launch).values()),
        b"".join(struct.pack("=IIq", *overlap) for overlap in launch["sharing"]),
        (len(launch["global"]), len(ARGUMENTS), len(launch["sharing"])),
    )
    size = (c_size_t * 3)()
    if library.choose(c_void_p(opened), ctypes.byref(given_device), ctypes.byref(given_launch), size):
        return UNCHANGED
    return size[: len(launch["global"])] if size[0] else None


def answers(library, path, givens):
    """For each launch: its case, itself, Python's answer and C's. None is the driver's choice."""
    cases = [Case(f"{path.stem}_{number}", given) for number, given in enumerate(givens)]
    with open_store(path, create=True) as store:
        store.merge(tuning for case in cases for tuning in case.tunings())
        contents = plan.for_run(store)
    opened, tunings = library.open_plan(contents, c_size_t(len(contents))), Tunings(path, nearest=True)
    assert opened
    with warnings.catch_warnings(action="ignore"):
        return [
            (case.given, launch, in_python(tunings, case, launch), in_c(library, opened, case, launch))
            for case in cases
            for launch in (LAUNCH | each for each in case.given["launches"])
        ]


def _shape(chance, dimensions):
    def extent():
        return chance.choice([1 << chance.randrange(13), chance.randrange(1, 5000), 24 * chance.randrange(1, 90), 6])

    return [extent() for _ in range(dimensions)]


def _size(chance, shape, non_uniform=False):
    limits = Limits(512, (512, 512, 64), 1, False, non_uniform=non_uniform)
    return list(chance.choice(candidates(tuple(shape), False, limits))) if chance.random() < 0.7 else None


def _sharing(chance):
    return chance.choice([[]] * 6 + [[[0, 1, 0]], [[0, 1, 16]], [[0, 2, 0]], [[1, 2, -8]], [[0, 1, 0], [1, 2, 0]]])


def _scalars(chance):
    return [chance.choice([1024, 4096, 100, -1]), chance.randrange(3), chance.choice([1.0, 0.5])]


def _row(chance, launch, is_blind, options):
    values = launch["values"]
    guarded = chance.random() < 0.1
    row = {"global_size": launch["global"], "default_size": launch["own"], "global_offset": launch["offset"]}
    row |= {"local_size": _size(chance, launch["global"], guarded or bool(options)), "guarded": guarded}
    row |= {"scalars": [[3 + at, values[at]] for at in (0, 1) if chance.random() < 0.5], "sharing": launch["sharing"]}
    row |= {"driver": chance.choice(["this"] * 4 + ["old", "older"]), "effort": chance.choice([10, 20])}
    row |= {
        "warrant": chance.choice(["proven" if is_blind else "declared"] * 8 + ["", "claimed", "proven", "declared"])
    }
    row |= {
        "override": chance.random() < 0.6,
        "program": chance.choice(["", "app"]),
        "reordered": chance.random() < 0.5,
    }
    row |= {"withdrawn": chance.random() < 0.03, "size_sensitive": chance.random() < 0.02}
    if (row["warrant"] == "declared" or row["reordered"]) and (
        positions := [at for at in (3, 4, 5) if chance.random() < 0.6]
    ):
        turns = _values(launch), _values({"values": _scalars(chance)})
        row["checked"] = [[[at, turn[at].hex()] for at in positions] for turn in turns]
    return row


def random_case(chance, launch_count):
    """A third of its launches are those of its rows. A third differ from one in a single part, and the rest are new."""
    is_blind, options = chance.random() < 0.65, ["-cl-std=CL2.0"] * (chance.random() < 0.25)
    dimensions = chance.choice([1, 2, 2, 3])

    def new_launch():
        shape = _shape(chance, dimensions)
        own = _size(chance, shape, chance.random() < 0.1) if chance.random() < 0.6 else None
        offset = [chance.randrange(1, 2000) for _ in shape] if chance.random() < 0.1 else None
        return {"global": shape, "own": own, "offset": offset, "sharing": _sharing(chance), "values": _scalars(chance)}

    def near(launch):
        part = chance.choice(["sharing", "values", "own", "offset"])
        return launch | {part: new_launch()[part]}

    tuned = [new_launch() for _ in range(chance.randrange(1, 5))]
    tuned += [near(launch) for launch in tuned if chance.random() < 0.5]
    verdict = {
        "blind": is_blind,
        "race": "writes a neighbour" * (chance.random() < 0.2),
        "access": chance.choice(["aA.---", "aAB---", "..*---", "Aa----", "...---", ""]),
        "bounds": chance.choice(
            [[], [], [], [[0, 3, 0]], [[0, None, 2048], [1, 3, 0]], [[2, None, 1]], [[1, None, 0, 0]]]
        ),
        "deciding": chance.choice([[], [], [4], [5], [3, 4, 5]]),
        "private": chance.choice([0, 0, 64, 40000]),
        "premise": chance.choice([None, None, None, True, False]) if is_blind else None,
    }
    device = {"cpu": chance.random() < 0.5, "items": chance.choice([64, 256, 1024]), "compiles": chance.random() < 0.3}
    device |= {"multiple": chance.choice([1, 8, 32]), "non_uniform": chance.random() < 0.7}
    if not is_blind and chance.random() < 0.05:
        device["required"] = [*(_size(chance, tuned[0]["global"]) or [1]), 1, 1][:3]
    return {
        "verdict": verdict,
        "device": device,
        "options": options,
        "rows": [_row(chance, each, is_blind, options) for each in tuned for _ in range(chance.randrange(1, 4))],
        "launches": [
            chance.choice([chance.choice(tuned), near(chance.choice(tuned)), new_launch()]) for _ in range(launch_count)
        ],
    }


def random_answers(library, folder, seed, case_count, launch_count=20):
    chance = random.Random(seed)
    return answers(library, folder / f"seed{seed}.db", [random_case(chance, launch_count) for _ in range(case_count)])
