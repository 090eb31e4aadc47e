"""Writes a measured table into docs/performance.md."""

from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs/performance.md"
END = "<!-- end -->"


def publish(name: str, table: str) -> None:
    """Replaces what stands between `<!-- table: NAME -->` and the next `<!-- end -->`."""
    start = f"<!-- table: {name} -->"
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(start)
    old, end, after = rest.partition(END)
    if not end or "<!-- table:" in old:
        raise SystemExit(f"error: {PAGE} has no place for this table. Add the lines `{start}` and `{END}`.")
    # Without the blank lines, some renderers take the last marker for a row.
    PAGE.write_text(f"{before}{start}\n\n{table.strip()}\n\n{END}{after}", encoding="utf-8")
