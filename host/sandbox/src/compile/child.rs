//! The process that compiles one module: a second start of the same program, which never gets to its own work.
//!
//! Its standard input is a socket, which brings the module and takes the answer.

use std::io::{self, Read};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::parent_id;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, fs, thread};

use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};

use super::order::{Answer, Order, write_answer};

/// What `ps` shows.
pub const NAME: &str = "wasmill-compile";
/// The variables that bring an [`Order`], one for each place at which a child may take it up.
const BEFORE_MAIN: &str = "WASMILL_COMPILE_ORDER";
const IN_MAIN: &str = "WASMILL_COMPILE_ORDER_IN_MAIN";
const WATCH_EVERY: Duration = Duration::from_millis(10);

static MAIN_SERVES: AtomicBool = AtomicBool::new(false);

/// Lets any program that links this crate be the child, with no change to its `main`.
#[cfg(target_os = "linux")]
#[used]
// SAFETY: the section is a list of C functions, which are called before `main` and may ignore their arguments.
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn before_main() {
        serve_if_asked(BEFORE_MAIN);
    }
    before_main
};

/// Compiles and exits, if this process was started for that. No program has to call it, but one whose allocator is
/// slow until `main`, as mimalloc is, does so first of all.
pub fn serve_as_compiler() {
    MAIN_SERVES.store(true, Ordering::Relaxed);
    serve_if_asked(IN_MAIN);
}

/// The variable that this program's children heed.
pub fn order_variable() -> &'static str {
    if MAIN_SERVES.load(Ordering::Relaxed) { IN_MAIN } else { BEFORE_MAIN }
}

fn serve_if_asked(variable: &str) {
    let Some(order) = env::var(variable).ok().and_then(|text| serde_json::from_str(&text).ok()) else { return };
    stand_apart();
    let served = serve(order).inspect_err(|error| eprintln!("{error}"));
    // SAFETY: it ends the process, and runs no exit handler under the threads that may still be compiling.
    unsafe { libc::_exit(i32::from(served.is_err())) }
}

/// None of this is needed for a right answer, so what the system refuses is left undone.
fn stand_apart() {
    // A supervisor may signal every process of the job, which is for the parent to act on.
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        // SAFETY: it installs no handler.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    // A program that embeds the job may have locks and sockets that its children inherit.
    let names = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let descriptors: Vec<RawFd> = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in descriptors.into_iter().filter(|&descriptor| descriptor > libc::STDERR_FILENO) {
        // SAFETY: the process never returns to any code that could own it.
        unsafe { libc::close(descriptor) };
    }
    // With huge pages, each thread of the compiler holds several times the memory that it uses.
    #[cfg(target_os = "linux")]
    // SAFETY: this request takes only integers, and changes only how the kernel backs new pages.
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, 1_usize, 0_usize, 0_usize, 0_usize);
    }
    let _ = fs::write("/proc/self/comm", NAME);
    // If the machine runs out of memory first, the kernel ends this process and not the job.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
}

fn serve(order: Order) -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut wasm = Vec::new();
    socket.read_to_end(&mut wasm)?;
    let (done, answered) = mpsc::channel();
    thread::Builder::new().spawn(move || drop(done.send(order.carry_out(&wasm))))?;
    write_answer(&watch(&order, &answered)?, socket)
}

/// Waits for the answer, for as long as the parent lives and the limits hold.
fn watch(order: &Order, answered: &mpsc::Receiver<Answer>) -> io::Result<Answer> {
    while parent_id() == order.parent {
        if memory_bytes()? > order.limits.memory_bytes {
            return Ok(Err(order.limits.memory_passed()));
        }
        if Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).is_ok_and(|time| time > order.limits.time) {
            return Ok(Err(order.limits.time_passed()));
        }
        match answered.recv_timeout(WATCH_EVERY) {
            Ok(answer) => return Ok(answer),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Err(io::Error::other("the compiler has panicked")),
        }
    }
    Err(io::Error::other("the parent has ended"))
}

fn memory_bytes() -> io::Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kib = |line: &str| {
        let size = line.strip_prefix("VmRSS:").or_else(|| line.strip_prefix("VmSwap:"))?;
        size.trim().strip_suffix(" kB")?.parse::<u64>().ok()
    };
    Ok(status.lines().filter_map(kib).sum::<u64>() << 10)
}
