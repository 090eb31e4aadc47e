//! A real server on loopback, in front of a job that records its calls.

mod calls;
mod connections;
mod endpoint;
mod monitors;
mod requests;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use wasmill_api::{Fault, FaultKind};
use wasmill_plan::PlanFormat;

use crate::server::{LIMITS, Limits};
use crate::*;

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
enum Call {
    Swap(SwapRequest),
    Other(String),
}

/// The name of the step, or a drain, chooses how it answers.
struct Recorder {
    calls: Sender<Call>,
    released: Mutex<Receiver<()>>,
}

impl Recorder {
    fn record(&self, call: Call, behaviour: &str) -> Result<(), Fault> {
        assert!(tokio::runtime::Handle::try_current().is_err(), "called inside a runtime");
        self.calls.send(call).unwrap();
        match behaviour {
            "refuse" => Err(Fault::refused("no")),
            "fail" => Err(Fault::lasting("broken")),
            "panic" => panic!("as the test asked"),
            "block" => self.released.lock().unwrap().recv().map_err(|_| Fault::lasting("abandoned")),
            _ => Ok(()),
        }
    }
}

fn swapped() -> Swapped {
    let swap = SwapRecord {
        time: "2030-01-02T03:04:05Z".into(),
        step: "totals".into(),
        module: "v2.wasm".into(),
        sha256: "ab".repeat(32),
        checkpoint: Some(7),
        pause_seconds: Some(0.0012),
        outcome: SwapOutcome::Rewound { reason: "a row failed".into() },
        savepoint: Some("/kept".into()),
    };
    Swapped { swap, migration: Some(Migration { from: vec![1], to: 2 }) }
}

fn report() -> Report {
    Report { text: "differs".into(), json: serde_json::json!({ "rows": 3 }), ok: false }
}

impl Controlled for Recorder {
    fn status(&self) -> Result<Status, Fault> {
        let swaps = vec![swapped().swap];
        Ok(Status { job: "job".into(), swaps, ..Status::default() })
    }

    fn plan(&self, format: PlanFormat) -> Result<String, Fault> {
        Ok(format!("{format:?}"))
    }

    fn swap(&self, request: SwapRequest) -> Result<SwapAnswer, Fault> {
        self.record(Call::Swap(request.clone()), &request.step)?;
        Ok(match request.mode {
            SwapMode::Apply { .. } => SwapAnswer::Applied(swapped()),
            _ => SwapAnswer::Report(report()),
        })
    }

    fn rollback(&self, step: &str) -> Result<Swapped, Fault> {
        self.record(Call::Other(format!("rollback {step}")), step).map(|()| swapped())
    }

    fn rescale(&self, step: &str, to: usize) -> Result<Rescaled, Fault> {
        self.record(Call::Other(format!("rescale {step} {to}")), step)?;
        Ok(Rescaled { step: step.into(), from: 1, to, checkpoint: 2, pause_seconds: 0.5, warnings: Vec::new() })
    }

    fn savepoint(&self, folder: &Path) -> Result<Saved, Fault> {
        self.record(Call::Other(format!("savepoint {}", folder.display())), "")?;
        Ok(Saved { savepoint: folder.display().to_string(), checkpoint: 3, bytes: 4 })
    }

    fn stop(&self, drain: bool) -> Result<Stopped, Fault> {
        self.record(Call::Other(format!("stop {drain}")), if drain { "block" } else { "" })?;
        Ok(Stopped { job: "job".into(), checkpoint: Some(5), finished: drain })
    }
}

impl Served for Recorder {
    fn metrics(&self) -> Vec<Family> {
        let values = [(["a\"b\\c\nd"], 1.0), (["e"], f64::INFINITY), (["f"], 2.0), (["f"], 0.5)];
        vec![Family::new("rows_total", "Rows.", ["step"], values), Family::new("age", "Age.", [], [([], f64::NAN)])]
    }

    fn unreadiness(&self) -> Option<&'static str> {
        Some("restoring")
    }

    fn activity(&self, step: Option<&str>) -> Result<serde_json::Value, Fault> {
        Ok(step.into())
    }

    fn ending(&self) -> serde_json::Value {
        "its ending".into()
    }
}

struct Rig {
    server: Server,
    calls: Receiver<Call>,
    release: Sender<()>,
}

impl Rig {
    fn new() -> Self {
        Self::with(LIMITS)
    }

    fn with(limits: Limits) -> Self {
        let ((recorded, calls), (release, released)) = (mpsc::channel(), mpsc::channel());
        let job = Arc::new(Recorder { calls: recorded, released: Mutex::new(released) });
        Self { server: Server::start_with("127.0.0.1:0", job, limits).unwrap(), calls, release }
    }

    fn client(&self) -> Client {
        Client::new(self.server.endpoint().clone()).unwrap()
    }

    fn next_call(&self) -> Call {
        self.calls.recv_timeout(PATIENCE).unwrap()
    }

    /// Opens a connection and sends `text`, with the token in place of `TOKEN`.
    fn send(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.server.address()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let text = text.replace('\n', "\r\n").replace("TOKEN", self.server.endpoint().token.reveal());
        stream.write_all(text.as_bytes()).unwrap();
        stream
    }

    /// As [`Self::send`], with the headers that let a request in. `rest` holds any others, an empty line and the body.
    fn ask(&self, line: &str, rest: &str) -> TcpStream {
        self.send(&format!("{line} HTTP/1.1\nHost: localhost\nAuthorization: Bearer TOKEN\n{rest}"))
    }
}

/// All that the server sends before it closes the connection.
fn answer(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[track_caller]
fn expect(stream: TcpStream, status: u16, part: &str) {
    let text = answer(stream);
    assert!(text.starts_with(&format!("HTTP/1.1 {status} ")) && text.contains(part), "not {status} {part:?}: {text}");
}
