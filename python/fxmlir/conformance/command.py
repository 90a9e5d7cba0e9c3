"""`fxmlir conformance`."""

import argparse
import contextlib
import fnmatch
import queue
import shlex
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from fxmlir import _native
from fxmlir.conformance import results
from fxmlir.conformance.case import Case
from fxmlir.conformance.results import Result
from fxmlir.conformance.trial import Subject, Verdict, all_cases
from fxmlir.conformance.worker import Worker


class Job(NamedTuple):
    cases: list[Case]  # The first that the target accepts is run.
    text: str | None = None  # In place of the case's own IR.
    reproducer: Path | None = None  # Where that came from.


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", metavar="TARGET", help="cpu, opencl, a library's path, or FILE.py:CLASS")
    add("files", metavar="FILE", nargs="*", type=Path, help="reproducers to run, in place of all")
    add("--option", metavar="NAME=VALUE", type=_setting, action="append", default=[],
        help="an option of the target")  # fmt: skip
    add("--only", metavar="PATTERN", action="append", help="cases to run, such as 'matmul-f32-*'")
    add("--junit", metavar="FILE", type=Path, help="write a JUnit report")
    add("--output", metavar="FOLDER", type=Path, default=Path("conformance-failures"),
        help="where reproducers go (default: %(default)s)")  # fmt: skip
    add("--jobs", metavar="N", type=_positive, default=1, help="processes to test in (default: 1)")
    add("--timeout", metavar="SECONDS", type=_positive, default=300,
        help="for one case (default: %(default)s)")  # fmt: skip
    parser.set_defaults(run=run)


def _select(arguments: argparse.Namespace) -> list[Job]:
    if arguments.files:
        read = map(results.read_reproducer, arguments.files)
        return [
            Job([case], text, path)
            for (case, text), path in zip(read, arguments.files, strict=True)
        ]
    chosen = set() if arguments.only else set(all_cases())
    for pattern in arguments.only or ():
        if not (names := fnmatch.filter(all_cases(), pattern)):
            raise ValueError(f"no case matches {pattern!r}; names are like 'matmul-f32-odd'")
        chosen.update(names)
    groups: dict[str, list[Case]] = {}
    for name, case in all_cases().items():
        if name in chosen:
            groups.setdefault(case.group or name, []).append(case)
    return [Job(cases) for cases in groups.values()]


def _try_first_accepted(worker: Worker, job: Job) -> tuple[Case, Verdict]:
    refusals = []
    for case in job.cases:
        verdict = worker.try_case(case.name, job.text or case.to_mlir())
        if verdict.status != "refused":
            return case, verdict
        refusals.append((case, verdict))
    return refusals[0]


def _try_job(arguments: argparse.Namespace, worker: Worker, job: Job) -> Result:
    start, path = time.perf_counter(), job.reproducer
    case, verdict = _try_first_accepted(worker, job)
    if verdict.status == "failed" and not path:
        path = arguments.output / f"{case.name}.mlir"
        options = [f"--option={name}={value}" for name, value in arguments.option]
        command = shlex.join(["fxmlir", "conformance", arguments.target, str(path), *options])
        results.write_reproducer(path, case, verdict.message, command)
    return Result(case, verdict, time.perf_counter() - start, path)


def _try_all(arguments: argparse.Namespace, jobs: list[Job]) -> list[Result]:
    subject = Subject(arguments.target, tuple(arguments.option))
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()

    def borrow_worker(job: Job) -> Result:
        worker = idle.get()
        try:
            return _try_job(arguments, worker, job)
        finally:
            idle.put(worker)

    done = []
    with contextlib.ExitStack() as stack:
        for _ in range(min(arguments.jobs, len(jobs))):
            idle.put(stack.enter_context(contextlib.closing(Worker(subject, arguments.timeout))))
        threads = ThreadPoolExecutor(arguments.jobs)
        stack.callback(threads.shutdown, cancel_futures=True)
        # A log gets a line now and then, where a terminal gets a moving bar.
        interval = 0.1 if sys.stderr.isatty() else 30
        for result in tqdm(
            threads.map(borrow_worker, jobs), total=len(jobs), mininterval=interval, miniters=1
        ):
            done.append(result)
            if result.verdict.status == "failed":
                name, message = result.case.name, result.verdict.message
                tqdm.write(f"FAILED {name}: {message}\n  {result.reproducer}")
    return done


def run(arguments: argparse.Namespace) -> int:
    """Returns 0 if cases ran and all passed, 1 if not, and 2 if the run could not be made."""
    try:
        done = _try_all(arguments, _select(arguments))
        print(results.summary(arguments.target, done))
        if arguments.junit:
            results.write_junit(arguments.junit, arguments.target, done)
    except (_native.Error, OSError, ValueError) as error:
        print(f"fxmlir conformance: {error}", file=sys.stderr)
        return 2
    statuses = {result.verdict.status for result in done}
    if statuses == {"refused"}:
        print(f"nothing was tested; the first refusal was: {done[0].verdict.message}")
    return 0 if statuses - {"refused"} == {"passed"} else 1
