//! What is Python's own: dependencies, late imports, tracebacks and the leak in its bindings.

use std::env;
use std::path::PathBuf;

use serde_json::json;

use super::tools_path;
use crate::support::{Folder, Printed, Process, columns};

/// Every import below `process` happens inside a call, where the guest has no files.
const OPERATOR: &str = r#"
import logging
import random
from dataclasses import dataclass
from datetime import datetime

@dataclass
class Note:
    text: str

@dataclass
class Parsed:
    at: datetime
    day: str
    encoded: bytes
    luck: float

@dataclass
class Bulk:
    bulk: bytes

class Dates:
    def process(self, note: Note) -> Parsed:
        from importlib import resources
        from zoneinfo import ZoneInfo
        from dateutil import parser
        zone = ZoneInfo(resources.files("places").joinpath("zone.txt").read_text())
        at = parser.parse(note.text).replace(tzinfo=zone)
        logging.info("parsed %s", note.text)
        day = datetime.strptime(at.strftime("%Y %j"), "%Y %j").strftime("%A")
        return Parsed(at, day, "€".encode("cp1252"), random.random())

class Bulky:
    def __init__(self):
        print("opened")

    def process(self, row: None) -> Bulk:
        return Bulk(bytes(500))

def choose(setup):
    return Dates() if "text" in setup.inputs[0].columns else Bulky()
"#;

const DATES: &str = r#"
parallelism = 1
source.notes = { type = "file", path = "notes.csv", columns = { text = "string" } }
operator.dates = { input = "notes", module = "dates.wasm" }
sink.out = { input = "dates", type = "file", path = "out" }
sink.bad = { input = "dates.errors", type = "file", path = "bad" }
"#;

/// Its output is six times the guest's memory.
const BULKY: &str = r#"
parallelism = 1
source.bids = { type = "bids", events = 800000 }
operator.bulky = { input = "bids", module = "dates.wasm", limits = { memory = "64MiB" } }
sink.out = { input = "bulky", type = "discard" }
"#;

fn project(dependencies: &str, code: &str) -> Folder {
    let folder = Folder::new();
    let manifest = format!("project = {{ name = 'dates', dependencies = [{dependencies}] }}\n");
    folder.write("pyproject.toml", manifest + "tool.wasmill.operator = 'main:choose'\n");
    folder.write("main.py", code);
    folder
}

/// With the real wheels that `tasks setup` fetched, and no network.
#[track_caller]
fn build(folder: &Folder, status: i32) -> Printed {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|cache| !cache.is_empty());
    let cache = cache.map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    let mut command = folder.command("build");
    command.env("PATH", tools_path("python")).env("PIP_NO_INDEX", "1");
    Process::start(command.env("PIP_FIND_LINKS", cache.join("wasmill-tools/python-wasm/wheels"))).finish(status)
}

/// One module serves for all of these, as each takes long to build and compile.
#[test]
fn a_module_imports_late_gives_tracebacks_and_outlives_its_leak() {
    let folder = project("'python-dateutil', 'tzdata'", OPERATOR);
    folder.write("places/__init__.py", "");
    folder.write("places/zone.txt", "Europe/Paris");
    folder.write("notes.csv", "text\n3rd of July 2030 or so\n3rd of July 2030 12:30\n");
    folder.write("job.toml", DATES);
    folder.write("bulky.toml", BULKY);
    build(&folder, 0);

    folder.call("run job.toml", 0).says(&["compiling \"dates.wasm\"", "parsed 3rd of July 2030 12:30"]);
    let first = folder.committed("out");
    assert_eq!(columns(&first, &["at", "day", "encoded"]), [json!(["2030-07-03T10:30:00Z", "Wednesday", "gA=="])]);
    let errors = folder.committed("bad");
    assert_eq!(columns(&errors, &["kind"]), [json!(["error"])]);
    let message = errors[0]["error"].as_str().unwrap();
    for part in [
        "ParserError: Unknown string format: 3rd of July 2030 or so\nTraceback (most recent call last):\n",
        "  File \"main.py\", line 28, in process\n    at = parser.parse(note.text)",
        "  File \"dateutil/parser/_parser.py\"",
    ] {
        assert!(message.contains(part) && !message.contains("wasmill_runtime"), "{message}");
    }

    let again = folder.call("run job.toml --fresh --earlier-output delete", 0);
    assert!(!again.stderr.contains("compiling"), "{}", again.stderr);
    assert_ne!(folder.committed("out")[0]["luck"], first[0]["luck"], "the random seed is that of the build");

    let opens = folder.call("run bulky.toml", 0).stderr.matches("opened").count();
    assert!((6..100).contains(&opens), "{opens} instances");
}

#[test]
fn a_dependency_with_native_code_is_refused() {
    build(&project("'markupsafe'", ""), 2).says(&["native code", "markupsafe"]);
}

#[test]
fn an_error_on_import_is_shown_with_its_line_and_nothing_else() {
    let printed = build(&project("", "import json\nimport missing\n"), 1);
    printed.says(&["No module named 'missing'", "File \"main.py\", line 2"]);
    assert!(!printed.stderr.contains("componentize"), "{}", printed.stderr);
}

#[test]
fn a_missing_tool_or_a_wrong_manifest_says_what_to_do() {
    let folder = project("", "");
    let mut command = folder.command("build");
    let without_tools = command.env("PATH", folder.path("")).env("XDG_CACHE_HOME", folder.path(""));
    Process::start(without_tools).finish(2).says(&["pip install componentize-py==0.25.1"]);

    folder.write("pyproject.toml", "tool.wasmill.operator = 'main.py'");
    folder.call("build", 2).says(&["pyproject.toml", "operator = \"main:Spending\""]);
}
