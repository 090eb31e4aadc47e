"""Measures Kafka to Kafka against a bare rdkafka copy loop, in turns on one real broker.

It needs `make build`, `cargo build --release --example copy_loop` and a machine that is doing nothing else.
WASMILL and COPY_LOOP name other binaries.
"""

import argparse
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scale import ROOT, spread

WASMILL = Path(os.environ.get("WASMILL") or ROOT / "target/release/wasmill")
COPY_LOOP = Path(os.environ.get("COPY_LOOP") or ROOT / "target/release/examples/copy_loop")
PARTITIONS = 4
BARE = "Bare rdkafka loop"

FILL = """
source.rows = {{ type = "bids", events = {messages} }}
sink.out = {{ input = "rows", type = "kafka", brokers = "{brokers}", topic = "in", key = "auction", delivery = "at-least-once" }}
"""
# One subtask, as the bare loop has one thread.
COPY = """
parallelism = 1
checkpoints.interval = "1s"

[source.rows]
type = "kafka"
brokers = "{brokers}"
topic = "in"
end = "latest"
format = "{format}"
columns = {columns}

[sink.out]
input = "rows"
type = "kafka"
brokers = "{brokers}"
topic = "{topic}"
format = "{format}"
key = "{key}"
delivery = "{delivery}"
"""
FORMATS = {
    "raw": ("key", '{ key = { type = "bytes", from = "$key" }, value = { type = "bytes", from = "$value" } }'),
    "json": ("auction", '{ auction = "int64", bidder = "int64", price = "int64", ts = "timestamp" }'),
}


@dataclass(frozen=True)
class Run:
    """What one process took, from its start to its end."""

    seconds: float
    cpu_seconds: float
    peak_mib: float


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


def timed(*command: str | Path) -> Run:
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    if status:
        raise SystemExit(f"error: {command[0]} failed")
    return Run(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def run_job(text: str) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.toml")
        job.write_text(text)
        return timed(WASMILL, "run", job, "--quiet")


def copy(cluster: Cluster, way: str, topic: str, messages: int) -> Run:
    if way == BARE:
        return timed(COPY_LOOP, cluster.brokers, "in", topic, str(messages))
    spelling, delivery = way.split(", ")
    key, columns = FORMATS[spelling]
    return run_job(
        COPY.format(brokers=cluster.brokers, topic=topic, format=spelling, key=key, columns=columns, delivery=delivery)
    )


def measure(cluster: Cluster, messages: int, rounds: int) -> dict[str, list[Run]]:
    cluster.ask("create-topic", topic="in", partitions=PARTITIONS)
    run_job(FILL.format(brokers=cluster.brokers, messages=messages))
    expected = cluster.digest("in")
    if expected["messages"] != messages:
        raise SystemExit(f"error: the input has {expected['messages']} messages")
    ways = [
        BARE,
        *(f"{spelling}, {delivery}" for spelling in FORMATS for delivery in ("at-least-once", "exactly-once")),
    ]
    runs: dict[str, list[Run]] = {way: [] for way in ways}
    # The first round warms the broker up and checks each way's output. It is not counted.
    for round_number in range(rounds + 1):
        for number, way in enumerate(ways):
            topic = f"out-{round_number}-{number}"
            cluster.ask("create-topic", topic=topic, partitions=PARTITIONS)
            run = copy(cluster, way, topic, messages)
            if round_number > 0:
                runs[way].append(run)
            elif cluster.digest(topic) != expected:
                raise SystemExit(f"error: {way} does not give a true copy")
            cluster.ask("delete-topic", topic=topic)
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=4_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with java("broker", "log.segment.delete.delay.ms=0") as addresses, java("clients") as clients:
        cluster = Cluster(json.loads(addresses)["PLAINTEXT"], int(clients.split(":")[1]))
        runs = measure(cluster, options.messages, options.rounds)
    print(f"{options.messages:,} keyed messages, {PARTITIONS} partitions, start-up included\n")
    print("| Copy | Messages a second | Of the bare loop | CPU a message | Peak memory |\n|---|---|---|---|---|")
    for way, own in runs.items():
        cells = [
            spread((options.messages / run.seconds / 1000 for run in own), "k"),
            spread((100 * bare.seconds / run.seconds for bare, run in zip(runs[BARE], own)), "%"),
            spread((run.cpu_seconds / options.messages * 1e9 for run in own), "ns"),
            spread((run.peak_mib for run in own), "MiB"),
        ]
        print(f"| {way} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
