"""A real S3 server on loopback."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benches.lib.paths import ROOT


@dataclass(frozen=True)
class Store:
    bucket: str
    # The lines of a job file that reach it.
    keys: str


@contextmanager
def server(folder: Path) -> Iterator[Store]:
    os.environ["NO_PROXY"] = "127.0.0.1"
    with subprocess.Popen([ROOT / "scripts/s3", "server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        said = json.loads(process.stdout.readline() if process.stdout else "")
        (folder / "s3.key").write_text(said["secret"])
        keys = f"""
            object-store.endpoint = "http://{said["address"]}"
            object-store.access-key-id = "{said["key_id"]}"
            object-store.secret-access-key.secret-file = "{folder}/s3.key"
        """
        yield Store(said["bucket"], keys)
