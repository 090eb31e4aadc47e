"""Where the checkout, the binary and installed tools are. WASMILL names another binary."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BENCHES = ROOT / "benches"
WASMILL = Path(os.environ.get("WASMILL") or ROOT / "target/release/wasmill")
SAMPLES = ROOT / "target/samples/rust"
TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wasmill-tools"
