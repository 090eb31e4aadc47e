"""Runs wasmill and its peers, and measures them from outside."""

import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benches.lib.paths import WASMILL

MIB = 2**20


@dataclass(frozen=True)
class Usage:
    """What one process took, from its start to its end."""

    seconds: float
    cpu_seconds: float
    peak_mib: float


def timed(*command: str | Path) -> Usage:
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    if status:
        raise SystemExit(f"error: {command[0]} failed")
    return Usage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def run_job(text: str) -> Usage:
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.toml")
        job.write_text(text)
        return timed(WASMILL, "run", job, "--quiet")


def output_of(*command: str | Path, bids: Path | None = None) -> str:
    environment = os.environ | ({"BIDS": str(bids)} if bids else {})
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=environment).stdout


def command(*arguments: str | Path) -> Any:
    return json.loads(
        subprocess.run([WASMILL, *arguments, "--json", "--quiet"], check=True, stdout=subprocess.PIPE).stdout
    )


def peak_mib(process: subprocess.Popen[bytes]) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


@contextmanager
def running(job: Path, *settings: str) -> Iterator[subprocess.Popen[bytes]]:
    flags = [f"--set={setting}" for setting in settings]
    with subprocess.Popen([WASMILL, "run", job, "--quiet", *flags], stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGTERM)
            process.wait()


def wait_until(reached: Callable[[], bool], every_seconds: float = 0.2) -> None:
    deadline = time.monotonic() + 60
    while not reached():
        if time.monotonic() > deadline:
            raise SystemExit("error: the job made no progress")
        time.sleep(every_seconds)


def cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
