"""Findings as JSON, JUnit XML and Markdown. Names from users and drivers stay text in each."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from lwstune.check.gate import FAILING, VERDICTS, Finding
from lwstune.textfile import printable

HEADINGS = ("config_id", "verdict", "code", "size", "time")


def label(finding: Finding) -> str:
    """Several targets have the same workloads, and perhaps the same model of device."""
    return f"{finding.name} at {finding.on}" if finding.on else finding.name


def cells(finding: Finding) -> list[str]:
    ratios = finding.code_ratio, finding.size_ratio, finding.time_ratio
    return [label(finding), finding.verdict, *("-" if ratio is None else f"{ratio:.2f}x" for ratio in ratios)]


def summary(findings: Sequence[Finding]) -> str:
    counts = Counter(finding.verdict for finding in findings)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if verdict in counts)


def as_json(finding: Finding) -> dict[str, Any]:
    return asdict(finding) | {"device": finding.device.model}


def as_junit(findings: Sequence[Finding]) -> str:
    counts = {
        "tests": len(findings),
        "failures": sum(finding.verdict in FAILING for finding in findings),
        "skipped": sum(finding.verdict == "inconclusive" for finding in findings),
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", {"name": "lwstune check"} | {k: str(n) for k, n in counts.items()}
    )
    for finding in findings:
        case = ElementTree.SubElement(
            suite, "testcase", classname=printable(finding.device.model), name=printable(label(finding))
        )
        notes = printable("\n".join(finding.notes))
        if finding.verdict in FAILING:
            ElementTree.SubElement(case, "failure", type=finding.verdict, message=finding.verdict).text = notes
        elif finding.verdict == "inconclusive":
            ElementTree.SubElement(case, "skipped", message=f"inconclusive: {notes}")
        elif notes:
            ElementTree.SubElement(case, "system-out").text = notes
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _markdown_text(text: str) -> str:
    # An underscore inside a word starts no emphasis, and config_ids are full of them.
    special = r"[&<>\\`*\[\]|~!#$@]|:(?=\S)|(?<=www)\.|(?<![^\W_])_|_(?![^\W_])"
    named = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
    return re.sub(special, lambda m: named.get(m[0], "\\" + m[0]), " ".join(printable(text).split()))


def as_markdown(findings: Sequence[Finding]) -> str:
    rows = [[*HEADINGS, "notes"], ["---"] * (len(HEADINGS) + 1)]
    for finding in sorted(findings, key=lambda finding: VERDICTS.index(finding.verdict)):
        rows.append([_markdown_text(cell) for cell in (*cells(finding), "; ".join(finding.notes))])
    models = ", ".join(dict.fromkeys(finding.device.model for finding in findings))
    title = f"### lwstune check on {_markdown_text(models)}: {summary(findings)}"
    return "\n".join([title, "", *(f"| {' | '.join(row)} |" for row in rows), ""])
