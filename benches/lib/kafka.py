"""A real broker, and Kafka's Java clients."""

import json
import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from benches.lib.paths import ROOT


@dataclass(frozen=True)
class Cluster:
    brokers: str
    clients_port: int

    def ask(self, do: str, **request: object) -> Any:
        with socket.create_connection(("127.0.0.1", self.clients_port)) as connection:
            connection.sendall(json.dumps({"broker": self.brokers, "do": do, **request}).encode() + b"\n")
            answer = json.load(connection.makefile())
        if "error" in answer:
            raise SystemExit(f"error: {do} failed: {answer['error']}")
        return answer["ok"]

    def digest(self, topic: str) -> Any:
        """The count and checksum of what Kafka's Java consumer reads at `read_committed`."""
        return self.ask("read", topic=topic, isolation="read_committed", settled=True, digest=True)


@contextmanager
def java(*arguments: str) -> Iterator[str]:
    """Runs `scripts/kafka`, with a JVM that is set up for speed, and gives its first line."""
    environment = os.environ | {"KAFKA_JAVA_OPTIONS": "-Xms1g -Xmx1g -XX:+UseParallelGC"}
    command = [str(ROOT / "scripts/kafka"), *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as jvm:
        greeting = jvm.stdout.readline() if jvm.stdout else ""
        if not greeting:
            raise SystemExit("error: Kafka does not start")
        yield greeting
