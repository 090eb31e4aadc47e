//! Writers' schemas by their ids. A thread fetches them, so that no task waits for the registry.

use std::any::Any;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wasmill_api::{Backoff, Fault, FaultKind};

use super::{Fetched, Language, SchemaId, SchemaRegistry, WriterSchema};
use crate::messages::Unread;
use crate::{avro, protobuf};

/// Bytes that have no frame at all can name any number of ids.
const MAX_CACHED: usize = 4096;
/// How long a new id that the registry lacks is asked for, since a replica may lag; and then how long it is not.
const UNKNOWN_FOR: Duration = Duration::from_secs(10);
/// Once so many were asked for in vain within this time, each further one is asked for only once.
const MAX_WAITS: (usize, Duration) = (3, Duration::from_secs(60));
const BACKOFF: Backoff = Backoff(Duration::from_millis(100), Duration::from_secs(3));

/// An id means a schema only beside a subject, where a registry has several contexts.
type Name = (SchemaId, Arc<str>, Language);
/// The [`WriterSchema`] of its language.
type Parsed = Arc<dyn Any + Send + Sync>;

/// Shared by the subtasks of one source.
pub struct Schemas {
    registry: Arc<dyn SchemaRegistry>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each schema, or why there is none; and when that was learnt.
    answers: HashMap<Name, (Result<Parsed, String>, Instant)>,
    /// The ids to fetch, first to last, each with those who wait. A thread runs while there are any.
    asked: VecDeque<(Name, Vec<Waker>)>,
    /// When each of the last waits for an id was given up.
    given_up: VecDeque<Instant>,
    fault: Option<Fault>,
    warned: HashSet<SchemaId>,
}

impl Schemas {
    pub fn new(registry: Arc<dyn SchemaRegistry>) -> Arc<Self> {
        Arc::new(Self { registry, state: Mutex::default() })
    }

    /// After [`Unread::Pending`], `waker` is woken when it is worth asking again.
    pub(super) fn get<S: WriterSchema>(
        self: &Arc<Self>,
        id: SchemaId,
        subject: &Arc<str>,
        waker: &Waker,
    ) -> Result<Arc<S>, Unread> {
        let (mut state, name) = (self.state.lock(), (id, subject.clone(), S::LANGUAGE));
        match state.answers.get_mut(&name) {
            Some((Ok(schema), _)) => return Ok(schema.clone().downcast().expect("a language has one type of schema")),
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
        match state.asked.iter_mut().find(|(asked, _)| *asked == name) {
            Some((_, wakers)) if wakers.iter().any(|known| known.data() == waker.data()) => {}
            Some((_, wakers)) => wakers.push(waker.clone()),
            None => state.asked.push_back((name, vec![waker.clone()])),
        }
        Err(Unread::Pending)
    }

    /// Says that a schema lacks a column, which may be by evolution or by a slip.
    pub(crate) fn warn_once(&self, id: SchemaId, why: &str) {
        let warned = &mut self.state.lock().warned;
        if warned.len() < MAX_CACHED && warned.insert(id) {
            tracing::warn!("a column is null in messages of schema {id}: {why}");
        }
    }

    /// `missed_at` is when the registry first lacked it. Absent while it is worth asking again.
    fn fetch(&self, name: &Name, missed_at: &mut Option<Instant>) -> Option<Result<Result<Parsed, String>, Fault>> {
        let id = name.0;
        Some(Ok(match self.registry.fetch(name.2, id, &name.1) {
            Err(fault) if fault.kind == FaultKind::Passing => {
                self.registry.warn(&fault);
                return None;
            }
            Err(fault) => return Some(Err(fault)),
            Ok(Fetched::Texts(texts)) => {
                let parsed = match name.2 {
                    Language::Avro => avro::Schema::parse(&texts).map(|it| Arc::new(it) as Parsed),
                    Language::Protobuf => protobuf::Schema::parse(&texts).map(|it| Arc::new(it) as Parsed),
                };
                parsed.map_err(|why| format!("schema {id} cannot be read: {why}"))
            }
            Ok(Fetched::Unusable(why)) => Err(why),
            Ok(Fetched::Nothing) => {
                let mut state = self.state.lock();
                state.given_up.retain(|at| at.elapsed() < MAX_WAITS.1);
                if !state.answers.contains_key(name) && state.given_up.len() < MAX_WAITS.0 {
                    if missed_at.get_or_insert_with(Instant::now).elapsed() < UNKNOWN_FOR {
                        return None;
                    }
                    state.given_up.push_back(Instant::now());
                }
                Err(format!("the schema registry has no schema {id}"))
            }
        }))
    }
}

/// Ends when nothing more is asked for, or the source is gone.
fn fetch_all(schemas: &Weak<Schemas>) {
    let (mut waits, mut missed_at) = (0, None);
    while let Some(schemas) = schemas.upgrade() {
        let Some(name) = schemas.state.lock().asked.front().map(|(name, _)| name.clone()) else { return };
        let Some(fetched) = schemas.fetch(&name, &mut missed_at) else {
            drop(schemas);
            std::thread::sleep(BACKOFF.after(waits));
            waits += 1;
            continue;
        };
        (waits, missed_at) = (0, None);
        let mut state = schemas.state.lock();
        if state.answers.len() >= MAX_CACHED {
            state.answers.clear();
        }
        match fetched {
            Ok(answer) => _ = state.answers.insert(name, (answer, Instant::now())),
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
