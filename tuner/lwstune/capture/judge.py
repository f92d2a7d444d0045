"""A process that answers the library's questions about kernels, while the program runs.

A question is a file in the journal's questions/. Its answer is a small plan, named like it but for the first
character, which orders the questions. A question that was answered moves to judged/.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from pathlib import Path

import msgspec

from lwstune.capture import ledger, trays
from lwstune.capture.sources import read_source
from lwstune.errors import CannotRun, InputError
from lwstune.opencl import verdicts
from lwstune.source.analysis import analyse as analyse_kernel
from lwstune.source.facts import Analysis, Parameter
from lwstune.store import plan_file
from lwstune.textfile import replacing
from lwstune.workload.device import DeviceId


class Question(msgspec.Struct, frozen=True):
    kernel: str
    code: str
    options: tuple[str, ...]
    device: DeviceId
    arguments: int

    @property
    def subject(self) -> verdicts.Subject:
        return verdicts.Subject(self.kernel, self.code, self.options, self.device)


def read_question(path: Path) -> Question:
    return msgspec.json.decode(path.read_bytes(), type=Question)


@lru_cache(maxsize=64)
def _source(journal: Path, code: str, options: tuple[str, ...]) -> str:
    return read_source(journal, code, options)


def _sources_in_question(journal: Path) -> Iterator[str]:
    for path in trays.waiting(journal / "questions"):
        with suppress(InputError, FileNotFoundError):
            question = read_question(path)
            yield _source(journal, question.code, question.options)


def _verdict(journal: Path, question: Question, on: str) -> Analysis:
    def analyse() -> Analysis:
        source = _source(journal, question.code, question.options)
        if on:
            from lwstune.measure.compiling import analyse_there

            return analyse_there(on, question.subject, source)
        if context := verdicts.context_to_ask(question.subject, source):
            from lwstune.opencl.programs import ask_ahead

            ask_ahead(context, {source, *_sources_in_question(journal)}, question.options)
        return verdicts.analyse_here(question.subject, source)

    try:
        verdict = verdicts.judged(question.subject, analyse)
    except (InputError, CannotRun) as error:
        verdict = Analysis(group_blind=False, judged=False, reason=str(error))
    if verdict.parameters is not None and len(verdict.parameters) == question.arguments:
        return verdict
    unknown = (Parameter("", "scalar", "", None),) * question.arguments  # the library wants one for each argument
    return replace(verdict, group_blind=False, reason=verdict.reason or "its signature is in doubt", parameters=unknown)


def answer_questions(journal: Path, answers: Path, on: str) -> None:
    reported = 0
    for path in trays.taken_from(journal / "questions", 1):
        with suppress(FileNotFoundError):  # it was asked again as urgent, and another judge has answered
            question = read_question(path)
            verdict = _verdict(journal, question, on)
            # Before the answer, which the program may not outlast. A doubt may pass, so its answer is for this run.
            lasts = verdicts.remembered(question.subject) is not None
            path.rename(journal / ("judged" if lasts else "doubted") / path.name)
            ledger.add_processor_time(journal, ledger.JUDGING, (used := time.process_time_ns()) - reported)
            reported = used
            with replacing(answers / path.name) as draft:
                draft.write_bytes(plan_file.encode([], [(question.subject, verdict)]))


if __name__ == "__main__":
    if sys.argv[4:]:  # it was started before the first question, on a processor that the program does not need
        analyse_kernel("kernel void k() {}", (), "k")
        import_module("lwstune.opencl.programs")
    answer_questions(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
