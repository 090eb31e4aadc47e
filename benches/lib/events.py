"""Files of a shop's events, which DuckDB makes from a seed."""

from pathlib import Path

from benches.lib.paths import ROOT
from benches.lib.process import output_of

DUCKDB = ROOT / "scripts/duckdb"
COLUMNS = """
event-time.column = "at"
columns.at = "timestamp"
columns.user_id = "string"
columns.kind = "string"
columns.country = "string"
columns.url = "string"
columns.agent = "string"
columns.cents = "int64"
columns.score = "float64"
columns.id = "int64"
"""
# A hundred events a second, and three for each user.
EVENTS = """
CREATE MACRO roll(id, die, sides) AS (hash(id, {seed}, die) % sides)::BIGINT;
CREATE VIEW events AS SELECT
    make_timestamp(1772000000000000 + id * 10000) AS "at",
    md5(roll(id, 0, {rows} // 3)::TEXT)::UUID::TEXT AS user_id,
    ['view', 'view', 'search', 'click', 'cart', 'buy'][1 + roll(id, 1, 6)] AS kind,
    ['us', 'us', 'gb', 'de', 'mx', 'kr', 'ng'][1 + roll(id, 2, 7)] AS country,
    concat('https://store.example/item/', roll(id, 3, 50000), '?from=', left(md5(id::TEXT), 10)) AS url,
    concat('Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) Safari/', 600 + roll(id, 4, 40)) AS agent,
    roll(id, 5, 100000) AS cents,
    roll(id, 6, 1000000) / 1000 AS score,
    id
FROM range({rows}) ids(id);
"""
LOG_LINE = """printf('10.1.%d.%d - - [%s +0000] "GET %s HTTP/1.1" %d %d "-" "%s"', id % 251, cents % 241,
    strftime("at", '%d/%b/%Y:%H:%M:%S'), url[22:], [200, 200, 200, 301, 404, 503][1 + cents % 6], cents, agent)"""
# A file's rows and its options, where these are not all the events and what its name says.
SPECIAL = {
    "events.jsonl": ("FROM events", "(FORMAT json)"),
    "flights.parquet": (
        'SELECT user_id origin, "at", kind carrier, id flight, cents dep_delay FROM events WHERE id % 2 = 0',
        "",
    ),
    "weather.parquet": ('SELECT user_id origin, "at", score "temp", score wind_speed FROM events WHERE id % 2 = 1', ""),
    "access.log": (f"SELECT {LOG_LINE} FROM events", "(FORMAT csv, HEADER false, QUOTE '', DELIMITER '\t')"),
}


def make(path: Path, rows: int, seed: int) -> None:
    """Writes the file that `path` names, unless it is there."""
    if not path.exists():
        query, options = SPECIAL.get(path.name, ("FROM events", ""))
        output_of(DUCKDB, "run", f"{EVENTS.format(rows=rows, seed=seed)} COPY ({query}) TO '{path}' {options}")
