"""Ordinary jobs, each with a query that gives the same rows. A job's last step is `work`, or else its source."""

from dataclasses import dataclass

from benches.lib.events import COLUMNS
from benches.lib.paths import SAMPLES


@dataclass(frozen=True)
class Case:
    title: str
    files: list[str]
    steps: str
    query: str
    # Compared between the two results, beside the number of rows.
    totals: str
    format: str = "parquet"
    select: list[str] | None = None
    is_interpreted: bool = False


def source(file: str, name: str = "rows", keys: str = COLUMNS) -> str:
    return f'[source.{name}]\ntype = "file"\npath = "{file}"\n{keys}\n'


def operator(module: str, keys: str, language: str = "rust") -> str:
    return f'[operator.work]\nmodule = "{SAMPLES.parent / language / module}.wasm"\n{keys}\n'


def conversion(title: str, file: str, to: str) -> Case:
    return Case(title, [file], source(file), f"FROM '{file}'", "sum(cents), sum(length(url))", to)


def minutes(title: str, file: str) -> Case:
    window = """[window.work]
        input = "rows"
        key-by = ["country", "kind"]
        tumble = "1m"
        aggregate = { n = "count", spent = "sum(cents)" }
    """
    query = f"""SELECT country, kind, time_bucket(INTERVAL 1 MINUTE, "at"::TIMESTAMP), count(*) n, sum(cents)::BIGINT spent
        FROM '{file}' GROUP BY ALL"""
    return Case(title, [file], source(file) + window, query, "sum(n * n), max(spent)")


PARQUET = ["events.parquet"]
EACH_USER = 'input = "rows"\nkey-by = "user_id"\n'
IN_TURN = 'OVER (PARTITION BY user_id ORDER BY "at")'


def running_total(title: str, language: str = "rust", state: str = "") -> Case:
    steps = state + source(*PARQUET) + operator("running-total", EACH_USER + 'config.column = "cents"', language)
    query = f"SELECT id, (sum(cents) {IN_TURN})::BIGINT total FROM 'events.parquet'"
    return Case(title, PARQUET, steps, query, "sum(total)", select=["id", "total"], is_interpreted=language != "rust")


def side(name: str, columns: str) -> str:
    keys = f'event-time.column = "at"\ncolumns = {{ origin = "string", at = "timestamp", {columns} }}'
    return source(f"{name}.parquet", name, keys)


def interval_join(title: str, step: str) -> Case:
    flights = side("flights", 'carrier = "string", flight = "int64", dep_delay = "int64"')
    weather = side("weather", 'temp = "float64", wind_speed = "float64"')
    query = """SELECT f.*, w."at", w.temp, w.wind_speed FROM 'flights.parquet' f JOIN 'weather.parquet' w
        ON f.origin = w.origin AND w."at" BETWEEN f."at" - INTERVAL 30 MINUTE AND f."at" + INTERVAL 30 MINUTE"""
    return Case(title, ["flights.parquet", "weather.parquet"], flights + weather + step, query, "sum(flight)")


JOIN_STEP = """[join.work]
    left = "flights"
    right = "weather"
    on = ["origin"]
    within = { before = "30m", after = "30m" }
    prefix = "weather_"
"""
JOIN = """inputs.flights = { from = "flights", key-by = "origin" }
    inputs.weather = { from = "weather", key-by = "origin" }
    config = { before = "30m", after = "30m" }"""
CASES = {
    "csv-to-parquet": conversion("CSV to Parquet", "events.csv", "parquet"),
    "json-to-parquet": conversion("JSON to Parquet", "events.jsonl", "parquet"),
    "parquet-to-json": conversion("Parquet to JSON", "events.parquet", "jsonl"),
    "parquet-to-csv": conversion("Parquet to CSV", "events.parquet", "csv"),
    "json-windows": minutes("Minutes, from JSON", "events.jsonl"),
    "gzip-windows": minutes("Minutes, from gzipped CSV", "events.csv.gz"),
    "parquet-windows": minutes("Minutes, from Parquet", "events.parquet"),
    "totals": running_total("Each user's running total"),
    "disk-totals": running_total(
        "The same, on disk with 16 MiB", state='state = { backend = "disk", memory = "16MiB" }\n'
    ),
    "dedupe": Case(
        "Each user's first event",
        PARQUET,
        source(*PARQUET) + operator("dedupe", EACH_USER + 'config = { ttl = "7d", event-time = true }'),
        "SELECT user_id, min(id) id FROM 'events.parquet' GROUP BY ALL",
        "sum(id)",
        select=["user_id", "id"],
    ),
    "sessions": Case(
        "Sessions",
        PARQUET,
        source(*PARQUET) + f'[window.work]\n{EACH_USER}session = "2h"\naggregate.n = "count"\n',
        f"""WITH marked AS (SELECT user_id, "at", "at" > lag("at") {IN_TURN} + INTERVAL 2 HOUR is_new FROM 'events.parquet'),
            numbered AS (SELECT *, sum((is_new IS TRUE)::INT) {IN_TURN} visit FROM marked)
            SELECT user_id, min("at"), max("at"), count(*) n FROM numbered GROUP BY user_id, visit""",
        "sum(n * n)",
    ),
    "timers": Case(
        "A timer for each event",
        PARQUET,
        source(*PARQUET) + operator("silence", EACH_USER + 'config.gap = "2h"'),
        f"""SELECT user_id, "at" last_seen FROM 'events.parquet'
            QUALIFY (lead("at") {IN_TURN} <= "at" + INTERVAL 2 HOUR) IS NOT TRUE""",
        "sum(epoch_ms(last_seen))",
    ),
    "interval-join": interval_join("Interval join, in a module", operator("interval-join", JOIN)),
    "join-step": interval_join("The same, as a `join` step", JOIN_STEP),
    "log-parser": Case(
        "Parsing a web server's log",
        ["access.log"],
        source("access.log", keys='format = "lines"') + operator("log-parser", 'input = "rows"'),
        r"""SELECT part.client, strptime(part.time, '%d/%b/%Y:%H:%M:%S +0000'), part.method, part.path, part.status::BIGINT status
            FROM (SELECT regexp_extract(line, '^(\S+) \S+ \S+ \[([^]]+)\] "(\S+) (\S+) [^"]*" (\d+) ',
                ['client', 'time', 'method', 'path', 'status']) part
            FROM read_csv('access.log', columns = {line: TEXT}, delim = '\t', quote = '', header = false))""",
        "sum(status), sum(length(path))",
        select=["client", "time", "method", "path", "status"],
    ),
    "python-totals": running_total("The running total in Python", "python"),
    "js-totals": running_total("The running total in JavaScript", "js"),
}
