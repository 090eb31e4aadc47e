"""Measures what watching costs job b: in turns, it runs while it is asked once a second, and while it is not.

It needs `make build`, `scripts/build-guests benches` and a machine that is doing nothing else.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

from benches.lib.paths import ROOT, WASMILL
from benches.lib.report import publish, spread

ROUTES = ("/metrics", "/v1/status", "/activity?step=work")


def ask(folder: Path) -> None:
    """As Prometheus and an open dashboard do."""
    try:
        endpoint = json.loads((folder / "control.json").read_text())
        for route in ROUTES:
            request = urllib.request.Request(endpoint["url"] + route)
            request.add_header("Authorization", f"Bearer {endpoint['token']}")
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()
    except (FileNotFoundError, ConnectionError, urllib.error.URLError):
        # Only a job that has just ended may fail to answer.
        time.sleep(0.2)
        if (folder / "control.json").exists():
            raise


def cpu_seconds(binary: Path, events: int, is_watched: bool) -> float:
    with tempfile.TemporaryDirectory() as name:
        command = [str(binary), "run", str(ROOT / "benches/core/b.toml"), "--quiet", f"--state-dir={name}"]
        before = os.times()
        with subprocess.Popen([*command, f"--set=source.bids.events={events}"]) as process:
            while process.returncode is None:
                try:
                    process.wait(1)
                except subprocess.TimeoutExpired:
                    if is_watched:
                        ask(Path(name))
        if process.returncode:
            raise SystemExit("error: the job failed")
        after = os.times()
        return after.children_user + after.children_system - before.children_user - before.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=200_000_000)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--against", type=Path, default=WASMILL, help="another binary for the unwatched runs")
    parser.add_argument("--publish", action="store_true", help="rewrite the table in docs/performance.md")
    options = parser.parse_args()
    pairs = []
    for round_number in range(options.rounds):
        order = (False, True) if round_number % 2 else (True, False)
        took = {it: cpu_seconds(WASMILL if it else options.against, options.events, it) for it in order}
        pairs.append([options.events / took[it] / 1e6 for it in (False, True)])
    cells = [*(spread(side, "M") for side in zip(*pairs)), spread((100 * b / a for a, b in pairs), "%")]
    table = (
        f"| Events a CPU-second, unwatched | Watched | Of the run beside it |\n|---|---|---|\n| {' | '.join(cells)} |"
    )
    print(table)
    if options.publish:
        publish("metrics", table)


if __name__ == "__main__":
    main()
