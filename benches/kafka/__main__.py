"""Measures Kafka to Kafka against a bare rdkafka copy loop, in turns on one real broker.

It needs `make build`, `cargo build --release --example copy_loop` and a machine that is doing nothing else.
WASMILL and COPY_LOOP name other binaries.
"""

import argparse
import json
import os
from pathlib import Path

from benches.kafka.registry import registry
from benches.lib.kafka import Cluster, java
from benches.lib.paths import ROOT
from benches.lib.process import Usage, run_job, timed
from benches.lib.report import spread

COPY_LOOP = Path(os.environ.get("COPY_LOOP") or ROOT / "target/release/examples/copy_loop")
PARTITIONS = 4
BARE = "Bare rdkafka loop"

FILL = """
source.rows = {{ type = "bids", events = {messages} }}

[sink.out]
input = "rows"
type = "kafka"
brokers = "{brokers}"
topic = "{topic}"
key = "auction"
delivery = "at-least-once"
{format}
"""
# One subtask, as the bare loop has one thread.
COPY = """
parallelism = 1
checkpoints.interval = "1s"

[source.rows]
type = "kafka"
brokers = "{brokers}"
topic = "{source}"
end = "latest"
{format}
columns = {columns}

[sink.out]
input = "rows"
type = "kafka"
brokers = "{brokers}"
topic = "{topic}"
{format}
key = "{key}"
delivery = "{delivery}"
"""
BIDS = '{ auction = "int64", bidder = "int64", price = "int64", ts = "timestamp" }'
# Each one's key, its columns, and the format of its input, which names that topic too.
FORMATS = {
    "raw": ("key", '{ key = { type = "bytes", from = "$key" }, value = { type = "bytes", from = "$value" } }', "json"),
    "json": ("auction", BIDS, "json"),
    "avro": ("auction", BIDS, "avro"),
    "protobuf": ("auction", BIDS, "protobuf"),
}


def format_keys(spelling: str, url: str) -> str:
    return f'format = "{spelling}"' + (f'\nschema-registry = "{url}"' if spelling in ("avro", "protobuf") else "")


def input_of(way: str) -> str:
    return "json" if way == BARE else FORMATS[way.split(", ")[0]][2]


def copy(cluster: Cluster, url: str, way: str, topic: str, messages: int) -> Usage:
    if way == BARE:
        return timed(COPY_LOOP, cluster.brokers, input_of(way), topic, str(messages))
    spelling, delivery = way.split(", ")
    key, columns, source = FORMATS[spelling]
    keys = {"format": format_keys(spelling, url), "key": key, "columns": columns, "delivery": delivery}
    return run_job(COPY.format(brokers=cluster.brokers, source=source, topic=topic, **keys))


def fill(cluster: Cluster, url: str, spelling: str, messages: int) -> object:
    """Makes the input in one format, and gives its digest."""
    cluster.ask("create-topic", topic=spelling, partitions=PARTITIONS)
    run_job(FILL.format(brokers=cluster.brokers, messages=messages, topic=spelling, format=format_keys(spelling, url)))
    digest = cluster.digest(spelling)
    if digest["messages"] != messages:
        raise SystemExit(f"error: the input has {digest['messages']} messages")
    return digest


def measure(cluster: Cluster, url: str, messages: int, rounds: int) -> dict[str, list[Usage]]:
    inputs = dict.fromkeys(source for _, _, source in FORMATS.values())
    expected = {spelling: fill(cluster, url, spelling, messages) for spelling in inputs}
    ways = [
        BARE,
        *(f"{spelling}, {delivery}" for spelling in FORMATS for delivery in ("at-least-once", "exactly-once")),
    ]
    runs: dict[str, list[Usage]] = {way: [] for way in ways}
    # The first round warms the broker up and checks each way's output. It is not counted.
    for round_number in range(rounds + 1):
        for number, way in enumerate(ways):
            topic = f"out-{round_number}-{number}"
            cluster.ask("create-topic", topic=topic, partitions=PARTITIONS)
            run = copy(cluster, url, way, topic, messages)
            if round_number > 0:
                runs[way].append(run)
            elif cluster.digest(topic) != expected[input_of(way)]:
                raise SystemExit(f"error: {way} does not give a true copy")
            cluster.ask("delete-topic", topic=topic)
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=4_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with java("broker", "log.segment.delete.delay.ms=0") as addresses, java("clients") as clients, registry() as url:
        cluster = Cluster(json.loads(addresses)["PLAINTEXT"], int(clients.split(":")[1]))
        runs = measure(cluster, url, options.messages, options.rounds)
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
