//! Stands between a job and its broker, and holds back one chosen request or response. So a test can stop
//! a job at any stage of a commit, whatever the machine's speed.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use super::broker::Broker;

/// Kinds of request, by their numbers in Kafka's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Produce = 0,
    /// The first that a transaction with messages sends, so the broker knows nothing of those yet.
    AddPartitionsToTxn = 24,
    AddOffsetsToTxn = 25,
    EndTxn = 26,
    TxnOffsetCommit = 28,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The broker has not seen the request.
    Before(Api),
    /// It has carried the request out, and the job has not heard so.
    After(Api),
}

#[derive(Default)]
struct State {
    /// What to hold, and how many more transactions with messages must begin first.
    trap: Option<(Stage, usize)>,
    /// The trap stays set, and so also holds what the job tries again.
    repeats: bool,
    is_in_transaction: bool,
    /// Counts the holds that have begun, and those that have ended.
    holds: (usize, usize),
    connections: Vec<TcpStream>,
    is_closed: bool,
}

impl State {
    /// Notes a request, and returns the stage to hold it at, if any.
    fn meet(&mut self, api: i16) -> Option<Stage> {
        let begins = api == Api::AddPartitionsToTxn as i16 && !self.is_in_transaction;
        self.is_in_transaction = (self.is_in_transaction || begins) && api != Api::EndTxn as i16;
        let (stage @ (Stage::Before(wanted) | Stage::After(wanted)), to_begin) =
            self.trap.as_mut().map(|it| (it.0, &mut it.1))?;
        *to_begin = to_begin.saturating_sub(begins.into());
        let is_sprung = *to_begin == 0 && api == wanted as i16;
        self.trap.take_if(|_| is_sprung && !self.repeats);
        is_sprung.then_some(stage)
    }

    fn is_holding(&self) -> bool {
        self.holds.0 > self.holds.1
    }
}

#[derive(Default)]
struct Shared(Mutex<State>, Condvar);

impl Shared {
    fn hold(&self) {
        let mut state = self.0.lock().unwrap();
        state.holds.0 += 1;
        let own = state.holds.0;
        drop(self.1.wait_while(state, |state| state.holds.1 < own));
    }
}

pub struct Proxy {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

impl Proxy {
    pub fn new(broker: &Broker) -> Self {
        let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), broker.address().parse().unwrap());
        let proxy = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.0.lock().unwrap().is_closed) {
                // While the broker is down, the job finds its connection closed.
                connect(client, target, &shared).ok();
            }
        });
        proxy
    }

    /// Holds the next `stage`, once this many transactions with messages have begun from now.
    pub fn hold(&self, stage: Stage, transactions: usize) {
        self.shared.0.lock().unwrap().trap = Some((stage, transactions));
    }

    /// Likewise, and every later one too, until the next cut.
    pub fn hold_all(&self, stage: Stage, transactions: usize) {
        let mut state = self.shared.0.lock().unwrap();
        (state.trap, state.repeats) = (Some((stage, transactions)), true);
    }

    pub fn is_holding(&self) -> bool {
        self.shared.0.lock().unwrap().is_holding()
    }

    /// Lets what is held go on.
    pub fn release(&self) {
        let mut state = self.shared.0.lock().unwrap();
        state.holds.1 = state.holds.0;
        self.shared.1.notify_all();
    }

    /// Closes every connection, so what is held is lost.
    pub fn cut(&self) {
        let mut state = self.shared.0.lock().unwrap();
        (state.trap, state.repeats, state.is_in_transaction) = (None, false, false);
        state.connections.drain(..).for_each(|connection| drop(connection.shutdown(Shutdown::Both)));
        drop(state);
        self.release();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.0.lock().unwrap().is_closed = true;
        self.cut();
        // Wakes the listener.
        TcpStream::connect(self.address).ok();
    }
}

fn connect(client: TcpStream, target: SocketAddr, shared: &Arc<Shared>) -> io::Result<()> {
    let server = TcpStream::connect(target)?;
    // The broker names itself in its answers, and the job must come back here instead.
    let [real, own] =
        [target, client.local_addr()?].map(|at| [&b"127.0.0.1\0\0"[..], &at.port().to_be_bytes()].concat());
    shared.0.lock().unwrap().connections.extend([client.try_clone()?, server.try_clone()?]);
    let doomed = Arc::new(Mutex::new(None));
    let (for_requests, for_responses) = ((shared.clone(), doomed.clone()), (shared.clone(), doomed));
    // A request starts with its length, kind, version and id; a response with its length and that id.
    relay(client.try_clone()?, server.try_clone()?, move |request| {
        let (shared, doomed) = &for_requests;
        let stage = shared.0.lock().unwrap().meet(i16::from_be_bytes([request[4], request[5]]));
        match stage {
            Some(Stage::Before(_)) => shared.hold(),
            Some(Stage::After(_)) => *doomed.lock().unwrap() = Some(request[8..12].to_vec()),
            None => {}
        }
    });
    relay(server, client, move |response| {
        let (shared, doomed) = &for_responses;
        let is_doomed = doomed.lock().unwrap().take_if(|id| *id == response[4..8]).is_some();
        if is_doomed {
            shared.hold();
        }
        while let Some(at) = response.windows(real.len()).position(|window| window == real) {
            response[at..at + own.len()].copy_from_slice(&own);
        }
    });
    Ok(())
}

fn relay(mut from: TcpStream, mut to: TcpStream, meddle: impl Fn(&mut [u8]) + Send + 'static) {
    thread::spawn(move || {
        let mut pass_on = || {
            let mut length = [0; 4];
            from.read_exact(&mut length)?;
            let mut frame = vec![0; 4 + u32::from_be_bytes(length) as usize];
            frame[..4].copy_from_slice(&length);
            from.read_exact(&mut frame[4..])?;
            meddle(&mut frame);
            to.set_nodelay(true)?;
            to.write_all(&frame)
        };
        while pass_on().is_ok() {}
        to.shutdown(Shutdown::Both).ok();
    });
}
