"""Jobs that keep state for many keys."""

import json
import subprocess
from pathlib import Path

from benches.lib.paths import SAMPLES, WASMILL

STEADY_ROWS_A_SECOND = 100_000
SOURCE = """
parallelism = 2
checkpoints.interval = "1s"

[source.rows]
type = "file"
path = "in"
columns = { id = "int64", at = { type = "timestamp", unit = "s" } }
"""
TOTALS = f"""
[operator.work]
input = "rows"
key-by = ["id"]
module = "{SAMPLES}/running-total.wasm"
config = {{ column = "id" }}
"""
TIMED = 'event-time = { column = "at" }\n'
TIMERS = f"""{TIMED}
[operator.work]
input = "rows"
key-by = ["id"]
module = "{SAMPLES}/silence.wasm"
config = {{ gap = "1000h" }}
"""
SESSIONS = f"""{TIMED}
[window.work]
input = "rows"
key-by = ["id"]
session = "1000h"
aggregate = {{ rows = "count" }}
"""
SINK = """
[sink.out]
input = "work"
type = "discard"
"""


def make_job(folder: Path, work: str, keys: int, copies: int = 1) -> Path:
    """A job over `copies` files, each of which has every key once, in scattered order."""
    (folder / "in").mkdir(parents=True)
    with open(folder / "keys.csv", "w") as file:
        file.write("id,at\n")
        file.writelines(f"{row * 7_919_993 % keys},{row // 1000}\n" for row in range(keys))
    for copy in range(copies):
        (folder / f"in/{copy:04}.csv").symlink_to(folder / "keys.csv")
    (folder / "job.toml").write_text(SOURCE + work + SINK)
    return folder / "job.toml"


def stored_versions(job: Path) -> dict[str, int]:
    """The values in the latest checkpoint, by version."""
    listed = subprocess.run([WASMILL, "state", "ls", job, "--json"], capture_output=True, check=False)
    steps = json.loads(listed.stdout)["steps"] if listed.returncode == 0 else []
    return {
        version: count for step in steps for store in step["stores"] for version, count in store["versions"].items()
    }
