"""Shows figures, and writes them into docs/performance.md."""

import statistics
from collections.abc import Iterable

from benches.lib.paths import ROOT

PAGE = ROOT / "docs/performance.md"
END = "<!-- end -->"


def spread(values: Iterable[float], unit: str = "") -> str:
    """The median, least and greatest, to about three figures."""
    each = sorted(values)
    median = statistics.median(each)
    places = 0 if median >= 100 else 1 if median >= 10 else 2 if median >= 0.1 else 3
    return f"{median:.{places}f}{unit and ' '}{unit} ({each[0]:.{places}f} to {each[-1]:.{places}f})"


class Table:
    """A Markdown table that shows its rows as they come, since each takes a while."""

    def __init__(self, *headings: str) -> None:
        self.width = len(headings)
        self.text = ""
        self.add(*headings)
        self.add(*["---"] * self.width)

    def add(self, *cells: str) -> None:
        line = f"| {' | '.join(cells + ('',) * (self.width - len(cells)))} |"
        print(line, flush=True)
        self.text += line + "\n"


def publish(name: str, table: str) -> None:
    """Replaces what stands between `<!-- table: NAME -->` and the next `<!-- end -->`."""
    start = f"<!-- table: {name} -->"
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(start)
    old, end, after = rest.partition(END)
    if not end or "<!-- table:" in old:
        raise SystemExit(f"error: {PAGE} has no place for this table. Add the lines `{start}` and `{END}`.")
    # Without the blank lines, some renderers take the last marker for a row.
    PAGE.write_text(f"{before}{start}\n\n{table.strip()}\n\n{END}{after}", encoding="utf-8")
