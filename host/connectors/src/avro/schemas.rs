//! Writers' schemas by their ids. A thread fetches them, so that no task waits for the registry.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wasmill_engine::fault::{Fault, FaultKind};

use super::framed::Unread;
use super::registry::{Found, Registry};
use super::schema::Schema;

/// Bytes that are not Avro at all can name any number of ids.
const MAX_CACHED: usize = 4096;
/// How long an id that the registry lacks is not asked for again.
const UNKNOWN_FOR: Duration = Duration::from_secs(10);
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(3);

/// Shared by the subtasks of one source.
pub struct Schemas {
    registry: Registry,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each schema, or why there is none; and when that was learnt.
    answers: HashMap<u32, (Result<Arc<Schema>, String>, Instant)>,
    /// The ids to fetch, first to last, each with those who wait. A thread runs while there are any.
    asked: VecDeque<(u32, Vec<Waker>)>,
    fault: Option<Fault>,
    warned: HashSet<u32>,
}

impl Schemas {
    pub fn new(registry: Registry) -> Arc<Self> {
        Arc::new(Self { registry, state: Mutex::default() })
    }

    /// After [`Unread::Pending`], `waker` is woken when it is worth asking again.
    pub fn get(self: &Arc<Self>, id: u32, waker: &Waker) -> Result<Arc<Schema>, Unread> {
        let mut state = self.state.lock();
        match state.answers.get_mut(&id) {
            Some((Ok(schema), _)) => return Ok(schema.clone()),
            Some((Err(why), at)) if at.elapsed() < UNKNOWN_FOR => return Err(Unread::Bad(why.clone())),
            _ => {}
        }
        if let Some(fault) = state.fault.take() {
            return Err(Unread::Fault(fault));
        }
        if state.asked.is_empty() {
            let schemas = Arc::downgrade(self);
            let thread = std::thread::Builder::new().name("schema-registry".into()).spawn(move || fetch_all(&schemas));
            thread
                .map_err(|error| Unread::Fault(Fault::io("cannot start a thread for the schema registry", &error)))?;
        }
        match state.asked.iter_mut().find(|(asked, _)| *asked == id) {
            Some((_, wakers)) if wakers.iter().any(|known| known.data() == waker.data()) => {}
            Some((_, wakers)) => wakers.push(waker.clone()),
            None => state.asked.push_back((id, vec![waker.clone()])),
        }
        Err(Unread::Pending)
    }

    /// Says that a schema lacks a column, which may be by evolution or by a slip.
    pub fn warn_once(&self, id: u32, why: &str) {
        let warned = &mut self.state.lock().warned;
        if warned.len() < MAX_CACHED && warned.insert(id) {
            tracing::warn!("a column is null in every message of schema {id}: {why}");
        }
    }

    fn fetch(&self, id: u32) -> Result<Result<Arc<Schema>, String>, Fault> {
        Ok(match self.registry.fetch(id)? {
            Found::Texts(texts) => {
                Schema::parse(&texts).map(Arc::new).map_err(|why| format!("schema {id} cannot be read: {why}"))
            }
            Found::Unusable(why) => Err(why),
        })
    }
}

/// Ends when nothing more is asked for, or the source is gone.
fn fetch_all(schemas: &Weak<Schemas>) {
    let mut delay = FIRST_DELAY;
    while let Some(schemas) = schemas.upgrade() {
        let Some(id) = schemas.state.lock().asked.front().map(|(id, _)| *id) else { return };
        let fetched = schemas.fetch(id);
        if let Err(fault @ Fault { kind: FaultKind::Passing, .. }) = &fetched {
            schemas.registry.warn(fault);
            drop(schemas);
            std::thread::sleep(delay);
            delay = (delay * 2).min(LONGEST_DELAY);
            continue;
        }
        delay = FIRST_DELAY;
        let mut state = schemas.state.lock();
        if state.answers.len() >= MAX_CACHED {
            state.answers.clear();
        }
        match fetched {
            Ok(answer) => _ = state.answers.insert(id, (answer, Instant::now())),
            Err(fault) => state.fault = Some(fault),
        }
        let (waiting, is_done) = (state.asked.pop_front(), state.asked.is_empty());
        drop(state);
        waiting.into_iter().flat_map(|(_, wakers)| wakers).for_each(Waker::wake);
        if is_done {
            return;
        }
    }
}
