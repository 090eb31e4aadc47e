"""What the comparisons with Flink share: the peer, their arguments and their table."""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benches.lib.arguments import parse_names
from benches.lib.paths import BENCHES, TOOLS
from benches.lib.process import output_of
from benches.lib.report import Table, spread

FLINK_VERSION = "2.3.0"
FLINK_WARM_CPU_SECONDS = 28


@dataclass(frozen=True)
class Run:
    """One measured stretch of one engine."""

    rows: float
    cpu_seconds: float
    seconds: float
    peak_memory_bytes: float

    @classmethod
    def parse(cls, report: dict[str, Any]) -> "Run":
        return cls(report["rows"], report["cpu_seconds"], report["seconds"], report["peak_memory_bytes"])


class Flink:
    """The peer, installed and compiled on first use."""

    def __init__(self, scratch: Path) -> None:
        if not shutil.which("javac"):
            sys.exit("error: javac is missing. Install a JDK, version 17 or later.")
        site = TOOLS / f"flink-{FLINK_VERSION}"
        jars = site / "pyflink/lib"
        if not jars.is_dir():
            package = f"apache-flink-libraries=={FLINK_VERSION}"
            output_of(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, package)
        classes = scratch / "classes"
        output_of(
            "javac", "-proc:none", "-nowarn", "-cp", f"{jars}/*", "-d", classes, *BENCHES.glob("flink/src/*.java")
        )
        self.class_path = f"{classes}:{jars}/*"
        self.scratch = scratch
        self.heap = ["-Xms1g", "-Xmx2g"]
        self.properties: list[str] = []

    def __call__(self, *arguments: object) -> dict[str, Any]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as work:
            options = [
                "-XX:+UseParallelGC",
                *self.heap,
                "-XX:-UseDynamicNumberOfCompilerThreads",
                "--add-opens=java.base/java.util=ALL-UNNAMED",
                "--add-opens=java.base/java.lang=ALL-UNNAMED",
                "-Djava.net.preferIPv4Stack=true",
                f"-Dlog4j.configurationFile={BENCHES}/flink/log4j2.properties",
                f"-Djava.io.tmpdir={work}",
                f"-Dwork={work}",
                *self.properties,
            ]
            report: dict[str, Any] = json.loads(
                output_of("java", *options, "-cp", self.class_path, "Peer", *map(str, arguments))
            )
            return report


def parse_arguments(parser: argparse.ArgumentParser, names: Collection[str]) -> argparse.Namespace:
    parser.add_argument("--rounds", type=int, default=3, help="runs of each on each engine")
    parser.add_argument("--publish", action="store_true", help="also write the results into docs/performance.md")
    arguments = parse_names(parser, names)
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.publish and arguments.names != list(names):
        parser.error("--publish replaces whole tables, so name no jobs with it")
    return arguments


class Comparison(Table):
    """wasmill against Flink, a job to a row."""

    def __init__(self, subject: str) -> None:
        cpu, wall, memory = "wasmill, M events a CPU-second", "wasmill, M events a second", "wasmill, peak MiB"
        super().__init__(subject, cpu, "Flink", "Ratio", wall, "Flink", memory, "Flink")
        self.ratios: list[float] = []

    def compare(self, title: str, ours: list[Run], theirs: list[Run]) -> None:
        """`theirs` is empty if Flink did not run the job."""

        def both(figure: Callable[[Run], float]) -> list[str]:
            return [spread(map(figure, runs)) if runs else "" for runs in (ours, theirs)]

        def cpu_rate(run: Run) -> float:
            return run.rows / run.cpu_seconds / 1e6

        if theirs:
            self.ratios.append(statistics.median(map(cpu_rate, ours)) / statistics.median(map(cpu_rate, theirs)))
        self.add(
            title,
            *both(cpu_rate),
            f"{self.ratios[-1]:.1f}" if theirs else "",
            *both(lambda run: run.rows / run.seconds / 1e6),
            *both(lambda run: run.peak_memory_bytes / 2**20),
        )
