//! Job folders, the binary, and what it commits.
//!
//! A job's text may name `${SAMPLES}`, the folder of the built sample modules, and `${DATA}`, which is `samples/data`.

pub mod events;
pub mod flights;
mod process;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

pub use process::{Printed, Process};
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_wasmill");

/// A path in the checkout.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Runs `scripts/build-guests`.
pub fn build_guests(arguments: &[&str]) {
    let built = Command::new(checkout("scripts/build-guests")).args(arguments).env("WASMILL", BINARY).output().unwrap();
    assert!(built.status.success(), "{arguments:?} do not build:\n{}", String::from_utf8_lossy(&built.stderr));
}

/// The folder of the sample modules, which the first call builds.
pub fn samples() -> &'static Path {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        build_guests(&["samples", "rust"]);
        checkout("target/samples/rust")
    });
    &BUILT
}

/// Writes the guest of `tests/guests/probe` to `probe.wasm`.
pub fn build_probe(job: &Folder) {
    let mut cargo = Command::new(checkout("scripts/guest-cargo"));
    cargo.args(["build", "--release", "--locked", "--target", "wasm32-unknown-unknown"]);
    Process::start(cargo.current_dir(checkout("tests/guests"))).finish(0);
    let built = std::env::var_os("GUEST_TARGET_DIR").map_or_else(|| checkout("target/guests"), Into::into);
    fs::copy(built.join("wasm32-unknown-unknown/release/probe.wasm"), job.path("core.wasm")).unwrap();
    Process::start(job.program(BINARY).args(["build", "core.wasm", "--out", "probe.wasm"])).finish(0);
}

/// One JSON value from each line.
pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
}

/// The named columns of each row as a JSON array, sorted, to compare results in any order.
pub fn columns(rows: &[Value], names: &[&str]) -> Vec<Value> {
    sorted(rows.iter().map(|row| names.iter().map(|&name| row.get(name).expect(name).clone()).collect()))
}

pub fn sorted(rows: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut rows: Vec<Value> = rows.into_iter().collect();
    rows.sort_by_cached_key(Value::to_string);
    rows
}

/// A temporary folder that commands run in.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder that holds `job.toml`.
    pub fn with_job(text: &str) -> Self {
        if text.contains("${SAMPLES}") {
            samples();
        }
        let folder = Self::new();
        folder.write("job.toml", text);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// Any program, set up as [`Self::command`] is.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).stdin(Stdio::null());
        command.env("SAMPLES", checkout("target/samples/rust")).env("DATA", checkout("samples/data"));
        // Test servers are on loopback, and no request may leave it.
        command.env("NO_PROXY", "127.0.0.1");
        command.env("WASMILL_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("wasmill-cache"));
        command
    }

    /// The binary, with arguments that spaces separate.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(arguments.split_whitespace());
        command
    }

    /// Runs the binary to its end, which must have this exit status.
    #[track_caller]
    pub fn call(&self, arguments: &str, status: i32) -> Printed {
        self.start(arguments).finish(status)
    }

    pub fn start(&self, arguments: &str) -> Process {
        Process::start(&mut self.command(arguments))
    }

    /// The rows that a JSON Lines sink has committed to a folder, so far.
    pub fn committed(&self, sink: &str) -> Vec<Value> {
        let files = walk(&self.path(sink), &|name| !name.starts_with(['.', '_']));
        files
            .iter()
            .filter(|path| path.is_file())
            .flat_map(|path| json_lines(&fs::read_to_string(path).unwrap()))
            .collect()
    }

    /// Every file and folder in this one, with each file's contents.
    pub fn contents(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let read = |path: &Path| if path.is_file() { fs::read(path).unwrap() } else { Vec::new() };
        walk(self.0.path(), &|_| true).into_iter().map(|path| (path.clone(), read(&path))).collect()
    }
}

/// All that lies under a folder, if that exists, in name order.
fn walk(folder: &Path, is_wanted: &dyn Fn(&str) -> bool) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(Result::unwrap);
    let wanted = entries.filter(|entry| is_wanted(&entry.file_name().to_string_lossy())).map(|entry| entry.path());
    let mut paths: Vec<_> = wanted.flat_map(|path| [walk(&path, is_wanted), vec![path]].concat()).collect();
    paths.sort();
    paths
}
