"""Measures operators in each language, and Python's beside Bytewax, and prints Markdown tables.

It needs `make build`, `scripts/build-guests samples`, `scripts/build-guests languages` and a machine that is doing
nothing else. WASMILL names another binary.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benches.lib.arguments import parse_names
from benches.lib.paths import ROOT, TOOLS, WASMILL
from benches.lib.process import MIB, output_of
from benches.lib.report import spread

BYTEWAX_VERSION = "0.21.1"
LANGUAGES = {"rust": "Rust", "c": "C", "go": "Go", "js": "JavaScript", "python": "Python"}
APIS = ("rows", "columns")
# Where each job's module is, for each API.
MODULES = {
    "stateless": {"rows": "samples/{}/threshold", "columns": "bench-languages/{}/filter-columns"},
    "keyed": {"rows": "samples/{}/running-total", "columns": "bench-languages/{}/totals-columns"},
}
STEPS = {
    "stateless": 'config = { column = "price", above = 5000 }',
    "keyed": 'config = { column = "price" }\nkey-by = ["auction"]',
}
# The stateless job with no module. It is compared with Rust's row API, which the `threshold` sample uses.
TRANSFORM = ("A transform", "none")
CHECKED_COLUMN = {"stateless": "price", "keyed": "total"}
CHECKED_ROWS = 32_768
PEER_ROWS = 262_144

Report = dict[str, Any]


@dataclass(frozen=True)
class Options:
    languages: Sequence[str]
    rounds: int
    seconds: float
    rows: int
    scratch: Path


def job_file(scratch: Path, language: str, job: str, api: str) -> Path:
    module = ROOT / "target" / f"{MODULES[job][api].format(language)}.wasm"
    if not module.is_file():
        sys.exit(
            f"error: {module} is missing. Run `scripts/build-guests samples` and `scripts/build-guests languages`."
        )
    step = f"module = {json.dumps(str(module))}\n{STEPS[job]}"
    return write_job(scratch / f"{language}-{job}-{api}.toml", "operator", step)


def write_job(path: Path, kind: str, step: str) -> Path:
    path.write_text(f"""
parallelism = 1
checkpoints.interval = "1s"

[source.bids]
type = "bids"

[{kind}.work]
input = "bids"
{step}

[sink.out]
input = "work"
type = "discard"
""")
    return path


def run_command(job: Path, rows: int, *settings: str) -> list[str | Path]:
    flags = [f"--set={setting}" for setting in (f"source.bids.events={rows}", *settings)]
    return [WASMILL, "run", job, "--fresh", "--quiet", *flags]


def printed_rows(job: Path, rows: int) -> list[Report]:
    return [json.loads(row) for row in output_of(*run_command(job, rows, "sink.out.type=stdout")).splitlines()]


class Bytewax:
    """The peer, installed on first use, and given the first of wasmill's own bids."""

    def __init__(self, scratch: Path) -> None:
        self.python = TOOLS / f"bytewax-{BYTEWAX_VERSION}/bin/python"
        receipt = self.python.with_name("installed")
        if not receipt.exists():
            output_of(sys.executable, "-m", "venv", "--clear", self.python.parent.parent)
            output_of(self.python, "-m", "pip", "install", "--quiet", f"bytewax=={BYTEWAX_VERSION}")
            receipt.touch()
        source = scratch / "bids.toml"
        source.write_text('parallelism = 1\nsource.bids.type = "bids"\nsink.out = { input = "bids", type = "stdout" }')
        bids = [[bid["auction"], bid["price"]] for bid in printed_rows(source, PEER_ROWS)]
        self.few, self.many = scratch / "few.json", scratch / "many.json"
        self.few.write_text(json.dumps(bids[:CHECKED_ROWS]))
        self.many.write_text(json.dumps(bids))

    def __call__(self, *arguments: str | Path) -> Any:
        return json.loads(output_of(self.python, ROOT / "benches/languages/bytewax_peer.py", *arguments))


def speed(options: Options) -> None:
    bytewax = Bytewax(options.scratch) if "python" in options.languages else None
    print("| Job | Operator | API | M rows a second | M rows a CPU-second | CPU time, against Rust's |")
    print("|---|---|---|---|---|---|")
    for job in MODULES:
        runs: dict[tuple[str, str], list[Report]] = {}
        files = {
            (LANGUAGES[each], api): job_file(options.scratch, each, job, api)
            for each in options.languages
            for api in APIS
        }
        if job == "stateless":
            files[TRANSFORM] = write_job(options.scratch / "transform.toml", "transform", 'where = "price > 5000"')
        check_same_results(job, files, bytewax)
        # In turns, so that a change in the machine's speed falls on all alike.
        for _ in range(options.rounds):
            for which, file in files.items():
                timing = "--warm-up=300ms", f"--duration={options.seconds}s"
                runs.setdefault(which, []).append(json.loads(output_of(WASMILL, "bench", file, "--json", *timing)))
            if bytewax:
                for api in APIS:
                    report = bytewax(job, api, bytewax.many, f"--seconds={options.seconds}")
                    runs.setdefault(("Bytewax", api), []).append(report)
        for (name, api), reports in runs.items():
            cpu_rate = statistics.median(rates(reports, "cpu_seconds"))
            rust = runs.get(("Rust", api if api in APIS else "rows"))
            ratio = f"{statistics.median(rates(rust, 'cpu_seconds')) / cpu_rate:.2f}" if rust else ""
            figures = [rate_cell(rates(reports, clock)) for clock in ("seconds", "cpu_seconds")]
            print(f"| {' | '.join([job.capitalize(), name, api.capitalize(), *figures, ratio])} |", flush=True)


def check_same_results(job: str, files: dict[tuple[str, str], Path], bytewax: Bytewax | None) -> None:
    """A rate means nothing unless all do the same work. This also compiles each module."""
    results = {("Bytewax", api): bytewax(job, api, bytewax.few) for api in APIS} if bytewax else {}
    for name, file in files.items():
        rows = printed_rows(file, CHECKED_ROWS)
        results[name] = [len(rows), sum(row[CHECKED_COLUMN[job]] for row in rows)]
    if len({tuple(result) for result in results.values()}) > 1:
        sys.exit(f"error: the {job} job's rows and sums differ: {results}")


def rates(reports: Sequence[Report], clock: str) -> list[float]:
    return [report["rows"] / report[clock] / 1e6 for report in reports]


def rate_cell(each: Sequence[float]) -> str:
    places = 2 if max(each) < 10 else 1
    return f"{statistics.median(each):.{places}f} ({min(each):.{places}f} to {max(each):.{places}f})"


def start(options: Options) -> None:
    print("| Operator | A job of one row, with its compiled form cached | CPU time |")
    print("|---|---|---|")
    for language in options.languages:
        command = run_command(job_file(options.scratch, language, "keyed", "rows"), 1)
        output_of(*command)
        walls, cpus = [], []
        for _ in range(3 * options.rounds):
            began = time.perf_counter()
            _, status, usage = os.wait4(os.posix_spawn(WASMILL, tuple(command), os.environ), 0)
            if status:
                sys.exit(f"error: the job in {LANGUAGES[language]} failed")
            walls.append((time.perf_counter() - began) * 1000)
            cpus.append((usage.ru_utime + usage.ru_stime) * 1000)
        print(f"| {LANGUAGES[language]} | {spread(walls, 'ms')} | {spread(cpus, 'ms')} |", flush=True)


def memory(options: Options) -> None:
    print(f"| Operator | Job, {options.rows:,} rows | Peak MiB in the first fifth of the run | In the last fifth |")
    print("|---|---|---|---|")
    for language in options.languages:
        for job in MODULES:
            file = job_file(options.scratch, language, job, "rows")
            # The compiler's memory is not the job's.
            output_of(*run_command(file, 1))
            sizes = resident_mib(run_command(file, options.rows))
            fifth = max(len(sizes) // 5, 1)
            early, late = max(sizes[:fifth]), max(sizes[-fifth:])
            print(f"| {LANGUAGES[language]} | {job.capitalize()} | {early:.0f} | {late:.0f} |", flush=True)


def resident_mib(command: Sequence[str | Path]) -> list[float]:
    """A process's size every few milliseconds, until it ends."""
    sizes = []
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
            sizes.append(pages * os.sysconf("SC_PAGE_SIZE") / MIB)
            time.sleep(0.003)
    if process.returncode:
        sys.exit(f"error: {command[2]} failed")
    return sizes


MEASURES: dict[str, Callable[[Options], None]] = {"speed": speed, "start": start, "memory": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--languages", nargs="+", choices=list(LANGUAGES), default=list(LANGUAGES))
    parser.add_argument("--rounds", type=int, default=3, help="runs of each job")
    parser.add_argument("--seconds", type=float, default=1, help="the measured stretch of each run")
    parser.add_argument("--rows", type=int, default=50_000_000, help="for memory")
    # The measure of memory takes minutes.
    arguments = parse_names(parser, MEASURES, usual=["speed", "start"])
    for name in arguments.names:
        with tempfile.TemporaryDirectory(prefix="wasmill-languages-") as folder:
            MEASURES[name](
                Options(arguments.languages, arguments.rounds, arguments.seconds, arguments.rows, Path(folder))
            )
        print()


if __name__ == "__main__":
    main()
