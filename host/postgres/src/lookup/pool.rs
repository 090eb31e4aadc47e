//! Threads that each keep a connection, and take requests in turn.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use wasmill_api::{Batch, Fault, Found, Lookup, LookupStep, Reply, Unanswered};

use super::Config;
use super::query::{MAX_ANSWER_BYTES, Query};
use crate::connection::{Blame, Connection, Error, Server};

/// The server ends a slow query itself, which keeps the connection. It has this long to say so.
const GRACE: Duration = Duration::from_secs(1);

pub struct Pool(Arc<Shared>);

struct Shared {
    config: Config,
    server: Server,
    concurrency: usize,
    timeout: Duration,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    requests: VecDeque<(Batch, Reply)>,
    threads: usize,
    idle: usize,
    is_closed: bool,
}

impl Pool {
    pub fn new(config: Config, server: Server, LookupStep { concurrency, timeout, .. }: LookupStep<'_>) -> Self {
        Self(Arc::new(Shared {
            config,
            server,
            concurrency,
            timeout,
            queue: Mutex::default(),
            changed: Condvar::new(),
        }))
    }
}

impl Lookup for Pool {
    fn ask(&self, keys: Batch, reply: Reply) {
        let (shared, mut queue) = (self.0.clone(), self.0.queue.lock());
        if queue.requests.len() >= queue.idle && queue.threads < shared.concurrency {
            match thread::Builder::new().name("postgres-lookup".into()).spawn(move || shared.serve()) {
                Ok(_) => queue.threads += 1,
                Err(error) if queue.threads == 0 => {
                    return reply.send(Err(Unanswered::Fault(Fault::io("cannot start a thread", &error))));
                }
                Err(_) => {}
            }
        }
        queue.requests.push_back((keys, reply));
        self.0.changed.notify_one();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.0.queue.lock().is_closed = true;
        self.0.changed.notify_all();
    }
}

impl Shared {
    fn next(&self) -> Option<(Batch, Reply)> {
        let mut queue = self.queue.lock();
        queue.idle += 1;
        self.changed.wait_while(&mut queue, |queue| queue.requests.is_empty() && !queue.is_closed);
        queue.idle -= 1;
        queue.requests.pop_front()
    }

    fn serve(&self) {
        let mut session = None;
        while let Some((keys, reply)) = self.next() {
            if !reply.is_wanted() {
                continue;
            }
            let (was_open, began) = (session.is_some(), Instant::now());
            let mut found = self.ask(&mut session, &keys);
            // A connection that was closed while it lay idle is no outage.
            let is_passing = found.as_ref().is_err_and(|error| error.blame == Blame::Passing);
            if is_passing && was_open && session.is_none() && began.elapsed() < self.timeout {
                found = self.ask(&mut session, &keys);
            }
            reply.send(found.map_err(|error| match error.blame {
                Blame::Row => Unanswered::Refused(error.to_string()),
                // The detail may quote a row, which a sensitive job must not show.
                Blame::Passing => Unanswered::Away { reason: error.message, retry_after: None },
                Blame::Lasting => Unanswered::Fault(Fault::lasting(error.message)),
            }));
        }
    }

    fn ask<'a>(&'a self, session: &mut Option<(Connection, Query<'a>)>, keys: &Batch) -> Result<Found, Error> {
        let (mut connection, query) = session.take().map_or_else(|| self.open(), Ok)?;
        connection.limit(Instant::now() + self.timeout + GRACE, MAX_ANSWER_BYTES);
        let found = query.run(&mut connection, keys);
        *session = (!connection.is_broken()).then_some((connection, query));
        found.map_err(|error| if error.blame == Blame::Row { error } else { error.within(&self.server) })
    }

    fn open(&self) -> Result<(Connection, Query<'_>), Error> {
        let mut connection = self.server.connect()?;
        connection.set_timeout(Some(self.timeout + GRACE));
        let millis = self.timeout.as_millis().clamp(1, i32::MAX as u128);
        let settings =
            format!("SET statement_timeout = {millis}; SET jit = off; SET default_transaction_read_only = on");
        let query =
            Query::new(&mut connection, &self.config).and_then(|query| connection.query(&settings).map(|_| query));
        Ok((connection, query.map_err(|error| error.within(&self.server))?))
    }
}
