"""The operators of the conformance suite, in one module, as each takes long to compile."""

from collections.abc import Callable

from alarms import Alarms
from echo import Echo, EchoColumns
from ledger import Ledger, LedgerV2
from lookup import Lookup
from nested import Nested
from tally import Tally

from wasmill import Setup

CASES: dict[str, Callable[[Setup], object]] = {
    "alarms": Alarms,
    "echo": lambda _: Echo(),
    "echo-columns": lambda _: EchoColumns(),
    "ledger": Ledger,
    "ledger-v2": LedgerV2,
    "lookup": Lookup,
    "nested": Nested,
    "tally": Tally,
}


def choose(setup: Setup) -> object:
    return CASES[setup.config(dict)["case"]](setup)
