//! Stands between a job and its server, and goes silent at a chosen statement.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use parking_lot::Mutex;

use super::server::Postgres;

pub struct Proxy {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Part of a statement, and whether that reaches the server.
    trap: Option<(&'static str, bool)>,
    /// The client's and the server's side of each connection that was caught. The server's stays open.
    caught: Vec<(TcpStream, TcpStream)>,
}

impl Proxy {
    pub fn to(server: &Postgres) -> Self {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.port());
        let url = format!("postgres://postgres@{}/postgres", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        thread::spawn(move || {
            for client in listener.incoming().map(Result::unwrap) {
                let state = shared.clone();
                thread::spawn(move || relay(client, TcpStream::connect(("127.0.0.1", port))?, &state));
            }
        });
        Self { url, state }
    }

    pub fn set_trap(&self, statement: &'static str, is_delivered: bool) {
        self.state.lock().trap = Some((statement, is_delivered));
    }

    pub fn has_sprung(&self) -> bool {
        self.state.lock().trap.is_none()
    }

    /// Only the clients learn that their connections are gone.
    pub fn hang_up(&self) {
        self.state.lock().caught.iter().for_each(|(client, _)| _ = client.shutdown(Shutdown::Both));
    }
}

fn relay(mut client: TcpStream, mut server: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    [&client, &server].iter().try_for_each(|side| side.set_nodelay(true))?;
    let (mut answers, mut back, is_silent) =
        (server.try_clone()?, client.try_clone()?, Arc::new(AtomicBool::new(false)));
    let silent = is_silent.clone();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(bytes @ 1..) = answers.read(&mut buffer) {
            if silent.load(Ordering::SeqCst) || back.write_all(&buffer[..bytes]).is_err() {
                return;
            }
        }
        let _ = back.shutdown(Shutdown::Both);
    });
    let mut buffer = vec![0; 1 << 16];
    while let Ok(bytes @ 1..) = client.read(&mut buffer) {
        let (sent, mut state) = (&buffer[..bytes], state.lock());
        let trap = state.trap.take_if(|(statement, _)| String::from_utf8_lossy(sent).contains(*statement));
        if let Some((_, is_delivered)) = trap {
            is_silent.store(true, Ordering::SeqCst);
            server.write_all(if is_delivered { sent } else { &[] })?;
            state.caught.push((client, server));
            return Ok(());
        }
        drop(state);
        server.write_all(sent)?;
    }
    server.shutdown(Shutdown::Both)
}
