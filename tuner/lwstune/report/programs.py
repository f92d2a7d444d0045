"""A program's page, as JSON. Its figures come worded, so that they read as in the terminal."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, get_args

from lwstune.store.database import Stored
from lwstune.store.programs import Story
from lwstune.textfile import printable
from lwstune.workload.gains import Account, State
from lwstune.workload.key import compact_json, digest
from lwstune.workload.results import Tuning

MOST_SHOWN = 12  # lines of a table, before the rest is folded away

Json = dict[str, Any]
Link = Callable[[Stored], tuple[str, str]]  # a row's address and name


def pages(stories: Sequence[Story], link: Link) -> list[Json]:
    """One for each program and device. The latest comes first."""
    found = defaultdict(list)
    for story in sorted(stories, key=lambda story: story.program.seen_at, reverse=True):
        devices = ", ".join(sorted(set(map(str, story.program.devices))))
        found[story.program.name, devices].append(story)
    return [
        {
            "id": digest(compact_json((name, device)))[:12],
            "name": printable(name),
            "device": printable(device),
            "stories": [_story(story, link) for story in _in_order(each)],
        }
        for (name, device), each in found.items()
    ]


def _in_order(stories: list[Story]) -> list[Story]:
    """The latest leads, unless it is a run that timed only some kernels and a recording has that very code."""
    run = stories[0].program.run
    if run is None or not stories[0].account.is_partial:
        return stories
    codes = {"", *run.codes}
    return sorted(stories, key=lambda each: bool(each.program.run or {p.code for p in each.program.parts} - codes))


def _story(story: Story, link: Link) -> Json:
    program, account, rows = story
    kernels = defaultdict(list)
    for at, part in enumerate(account.parts):
        kernels[part.kernel].append(at)
    timed = [group for group in kernels.values() if account.parts[group[0]].share]
    by_share = sorted(timed, key=lambda group: -sum(account.parts[at].share for at in group))

    def table(groups: list[list[int]], more: Callable[[list[int]], Json]) -> Json:
        lines = [_line(account, group) | more(group) for group in groups]
        rest = [at for group in groups[MOST_SHOWN:] for at in group]
        return {"lines": lines[:MOST_SHOWN], "rest": lines[MOST_SHOWN:], "restPercent": account.percent(rest)}

    def change(group: list[int]) -> Json:
        part, found = account.parts[group[0]], rows[group[0]]
        changes = [[*link(row), _change(row.tuning, part.variants)] for row in found]
        gain = f"{part.speedup:.2f}x" if part.share else ""
        return {"gain": gain, "variants": part.variants, "rows": [each for each in changes if each[2]]}

    def reason(group: list[int]) -> Json:
        return {"reason": printable(account.parts[group[0]].reason), "state": account.parts[group[0]].state}

    run = program.run
    return {
        "kind": program.kind,
        "date": "" if program.seen_at < "1971" else program.seen_at[:16].replace("T", " "),
        "gain": f"{account.speedup:.2f}x" if account.having("changed") and account.is_timed else "",
        "launches": account.launches,
        "isPartial": account.is_partial,
        "untimedKernels": [printable(name) for name, group in kernels.items() if not account.parts[group[0]].share],
        "bar": _bar(account, range(len(account.parts))),
        "states": {state: account.percent(account.having(state)) for state in get_args(State) if account.having(state)},
        "kernels": table(by_share, lambda group: {"bar": _bar(account, group)}),
        "changed": table([[at] for at in account.having("changed")], change),
        "left": table(account.reasons("kept", "waiting", "left"), reason),
        "cure": next((printable(f"{part.kernel}: {part.cure}") for part in account.parts if part.cure), ""),
        "rows": sorted({link(row)[0] for found in rows for row in found}),
        "run": run and {name: value for name, value in vars(run).items() if name not in ("codes", "keys")},
    }


def _line(account: Account, group: list[int]) -> Json:
    launches = sum(account.parts[at].launches for at in group)
    kernel = printable(account.parts[group[0]].kernel)
    return {"kernel": kernel, "percent": account.percent(group), "launches": launches}


def _bar(account: Account, group: Sequence[int]) -> dict[str, float]:
    """The time that was saved is drawn beside what is left of the changed launches."""
    bar = dict.fromkeys(("changed", "saved", "kept", "waiting", "left"), 0.0)
    for part in (account.parts[at] for at in group):
        bar[part.state] += part.share - part.saved
        bar["saved"] += part.saved
    return {name: round(share, 4) for name, share in bar.items() if share}


def _change(tuning: Tuning, variants: int) -> str:
    """Empty for a row that changes nothing."""
    steps = [] if tuning.kept_default else [str(tuning.config)]
    if variants and (stored := tuning.stored_variant):
        steps.append(f"a variant, {stored.gain:.2f}x as fast as {tuning.config}")
    return printable(" \u2192 ".join([str(tuning.default_config), *steps])) if steps else ""
