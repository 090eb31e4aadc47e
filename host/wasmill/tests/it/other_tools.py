"""Opens what other_tools.rs wrote with pandas, pyarrow, polars and DuckDB, and compares it with `expected.json`."""

import base64
import datetime
import decimal
import glob
import json
import typing

import duckdb
import pandas
import polars
import pyarrow
import pyarrow.csv
import pyarrow.dataset
import pyarrow.json
import pyarrow.parquet

Row = dict[str, typing.Any]
PARSERS: dict[str, typing.Callable[[str], object]] = {
    "f": float,
    "d": decimal.Decimal,
    "t": datetime.datetime.fromisoformat,
    "day": datetime.date.fromisoformat,
    "y": base64.b64decode,
}


def expected() -> list[Row]:
    with open("expected.json", encoding="utf-8") as file:
        rows: list[Row] = json.load(file)
    for row in rows:
        row.update({name: parse(row[name]) for name, parse in PARSERS.items() if row[name] is not None})
    return rows


def check(what: str, table: pyarrow.Table, columns: list[str]) -> None:
    found, wanted = (
        [{name: row[name] for name in columns} for row in sorted(rows, key=lambda row: row["id"])]
        for rows in (table.to_pylist(), expected())
    )
    assert found == wanted, f"{what} gives {found}, not {wanted}"


def of_pandas(frame: pandas.DataFrame) -> pyarrow.Table:
    return pyarrow.Table.from_pandas(frame)


def of_duckdb(files: str) -> pyarrow.Table:
    return pyarrow.table(duckdb.connect(config={"autoinstall_known_extensions": False}).sql(f"FROM '{files}'"))


def check_parquet(folder: str) -> None:
    columns = list(expected()[0])
    check(f"pandas on {folder}", of_pandas(pandas.read_parquet(folder)), columns)
    check(f"pyarrow on {folder}", pyarrow.parquet.read_table(folder), columns)
    check(f"polars on {folder}", polars.read_parquet(folder).to_arrow(), columns)
    check(f"DuckDB on {folder}", of_duckdb(f"{folder}/**/*.parquet"), columns)


def check_text() -> None:
    (csv,), (jsonl,) = glob.glob("csv/*"), glob.glob("jsonl/*")
    columns = ["id", "b", "i", "f", "t"]
    frame = pandas.read_csv(csv)
    check("pandas on CSV", of_pandas(frame.assign(t=pandas.to_datetime(frame["t"]))), columns)
    check("pyarrow on CSV", pyarrow.csv.read_csv(csv), [*columns, "day"])
    check("polars on CSV", polars.read_csv(csv, try_parse_dates=True).to_arrow(), [*columns, "s", "day"])
    check("DuckDB on CSV", of_duckdb(csv), [*columns, "day"])

    columns = ["id", "i", "s"]
    frame = pandas.read_json(jsonl, lines=True)
    frame = frame.assign(t=pandas.to_datetime(frame["t"], format="ISO8601"))
    check("pandas on JSON", of_pandas(frame), [*columns, "t"])
    check("pyarrow on JSON", pyarrow.json.read_json(jsonl), columns)
    check("polars on JSON", polars.read_ndjson(jsonl).to_arrow(), [*columns, "l"])
    check("DuckDB on JSON", of_duckdb(jsonl), [*columns, "day", "l"])

    check("DuckDB on folders of JSON", of_duckdb("jsonl-by-id/*/*.jsonl"), ["id", "s"])
    folders = pyarrow.dataset.dataset("jsonl-by-id", format="json", partitioning="hive")
    check("pyarrow on folders of JSON", folders.to_table(), ["id", "s"])


if __name__ == "__main__":
    parquet = glob.glob("parquet/*")
    for folder in parquet:
        check_parquet(folder)
    check_text()
    print(json.dumps(len(parquet)))
