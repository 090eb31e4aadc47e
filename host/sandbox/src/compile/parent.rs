//! Has a child process compile a module, since a compiler's thread can be neither bounded nor stopped.

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;
use std::{fs, thread};

use super::child;
use super::order::{Answer, Order, cannot_compile, quote, read_answer};

/// The program that is running, even once its file has been replaced or removed.
const OWN_PROGRAM: &str = "/proc/self/exe";

static CAN_HAVE_CHILD: LazyLock<bool> = LazyLock::new(|| {
    let can = is_in_own_program().unwrap_or(false);
    if !can {
        tracing::warn!(
            "modules are compiled without limits of memory and time, which need Linux with /proc, and wasmill in \
             the program's own executable"
        );
    }
    can
});

/// Otherwise this is a shared library, and a child would be some other program, which would run its `main`.
fn is_in_own_program() -> Option<bool> {
    let program = fs::read_link(OWN_PROGRAM).ok()?;
    let program = program.to_string_lossy();
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let holds_this_code = |line: &&str| {
        let mut bounds = line.split(['-', ' ']).map(|hex| usize::from_str_radix(hex, 16).unwrap_or(0));
        (bounds.next().unwrap_or(0)..bounds.next().unwrap_or(0)).contains(&(is_in_own_program as *const ()).addr())
    };
    let [mapped, program] = [maps.lines().find(holds_this_code)?, &program].map(|it| it.trim_end_matches(" (deleted)"));
    Some(mapped.ends_with(program))
}

pub fn compile(order: &Order, wasm: &[u8]) -> Answer {
    if !*CAN_HAVE_CHILD {
        return order.carry_out(wasm);
    }
    ask_child(order, wasm).map_err(|error| cannot_compile(format_args!("the compiler does not start: {error}")))?
}

fn ask_child(order: &Order, wasm: &[u8]) -> io::Result<Answer> {
    let (socket, theirs) = UnixStream::pair()?;
    let child = Command::new(OWN_PROGRAM)
        .arg0(child::NAME)
        .env(child::order_variable(), serde_json::to_string(order)?)
        .env("RUST_BACKTRACE", "0")
        // A terminal's Ctrl-C goes to the job's group.
        .process_group(0)
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    thread::scope(|scope| {
        let ending = thread::Builder::new().name("compiler".into()).spawn_scoped(scope, || child.wait_with_output())?;
        let sent = (&socket).write_all(wasm).and_then(|()| socket.shutdown(Shutdown::Write));
        // The answer alone decides: a program that ignores SIGCHLD gets no exit status.
        let answer = sent.and_then(|()| read_answer(&socket));
        drop(socket);
        let ending = ending.join().ok().and_then(Result::ok);
        Ok(answer.unwrap_or_else(|_| Err(explain(ending))))
    })
}

/// Why a child gave no answer.
fn explain(ending: Option<Output>) -> String {
    let how = ending.map_or_else(String::new, |Output { status, stderr, .. }| {
        // Rust ends its last words with a note on backtraces.
        match String::from_utf8_lossy(&stderr).split("\nnote: ").next().unwrap_or_default().trim() {
            "" => format!(" ({status})"),
            said => format!(" ({})", quote(said)),
        }
    });
    format!(
        "cannot be compiled: the compiler ended early{how}; it may have passed the system's limit of memory or time, \
         so check `ulimit -a` and the container's limits"
    )
}
