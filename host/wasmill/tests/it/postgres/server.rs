//! A real Postgres server for one test, which `scripts/postgres` runs.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use parking_lot::Mutex;
use serde::Deserialize;
use tempfile::NamedTempFile;

use crate::support::checkout;

#[derive(Default)]
pub struct Options<'a> {
    /// It demands TLS and SCRAM.
    pub secure: bool,
    /// Each as `NAME=VALUE`.
    pub settings: &'a [&'a str],
}

#[derive(Deserialize)]
struct Greeting {
    url: String,
    port: u16,
    programs: PathBuf,
    folder: PathBuf,
}

pub struct Postgres {
    at: Greeting,
    /// It ends with this process at the latest, because its standard input does.
    script: Mutex<Child>,
    complaints: NamedTempFile,
}

fn answer(script: &mut Child, complaints: &NamedTempFile) -> String {
    let mut line = String::new();
    BufReader::new(script.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert!(!line.is_empty(), "Postgres does not start:\n{}", std::fs::read_to_string(complaints).unwrap());
    line
}

impl Postgres {
    pub fn start() -> Self {
        Self::with(Options::default())
    }

    pub fn with(Options { secure, settings }: Options<'_>) -> Self {
        let (mut command, complaints) = (Command::new(checkout("scripts/postgres")), NamedTempFile::new().unwrap());
        // No test crashes the machine, so what the server has written is safe.
        command.args(["server", "fsync=off", "shared_buffers=32MB"]).args(secure.then_some("--secure")).args(settings);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(complaints.reopen().unwrap());
        let mut script = command.spawn().unwrap();
        let at = serde_json::from_str(&answer(&mut script, &complaints)).unwrap();
        Self { at, script: script.into(), complaints }
    }

    /// The superuser's.
    pub fn url(&self) -> String {
        self.at.url.clone()
    }

    /// An empty password is left out.
    pub fn url_as(&self, user: &str, password: &str) -> String {
        let (colon, place) = (if password.is_empty() { "" } else { ":" }, self.at.url.split_once('@').unwrap().1);
        format!("postgres://{user}{colon}{password}@{place}")
    }

    pub fn port(&self) -> u16 {
        self.at.port
    }

    /// Holds its Unix socket, and its files in `data`.
    pub fn folder(&self) -> PathBuf {
        self.at.folder.clone()
    }

    pub fn psql(&self) -> Command {
        let mut command = Command::new(self.at.programs.join("psql"));
        command
            .args([&self.at.url, "-XAtq", "-v", "ON_ERROR_STOP=1"])
            .env("PGCLIENTENCODING", "UTF8")
            .env("PGTZ", "UTC");
        command
    }

    /// A line for each row, with `|` between its values.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        match self.try_sql(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{sql}: {error}"),
        }
    }

    pub fn try_sql(&self, sql: &str) -> Result<String, String> {
        let done = self.psql().args(["-c", sql]).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if done.status.success() { Ok(text(&done.stdout)) } else { Err(text(&done.stderr)) }
    }

    fn tell(&self, command: &str) {
        let mut script = self.script.lock();
        writeln!(script.stdin.as_mut().unwrap(), "{command}").unwrap();
        answer(&mut script, &self.complaints);
    }

    /// Ends it as a crash does.
    pub fn stop(&self) {
        self.tell("crash");
    }

    /// Shuts it down in good order.
    pub fn stop_fast(&self) {
        self.tell("stop");
    }

    /// Starts it again, on the same port.
    pub fn resume(&self) {
        self.tell("resume");
    }

    pub fn restart(&self) {
        self.stop();
        self.resume();
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.at.folder.join("log")).unwrap()).into_owned()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Waiting closes its standard input.
        let _ = self.script.get_mut().wait();
    }
}
