//! Takes rows from requests. Each is answered once a complete checkpoint holds it, so the source needs no log.

mod config;
mod demands;
mod door;
mod inbox;
mod position;
mod reader;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::convert::Infallible;
use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use hyper::service::service_fn;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use wasmill_api::{Environment, Fault, Source, SourceSpec, SplitReader, SplitState, Urge};

use self::config::Config;
pub(crate) use self::config::{check_addresses, factory};
use self::demands::Demands;
use self::door::{Door, PATIENCE};
use self::inbox::Inbox;
use self::position::Position;
use self::reader::Reader;
use crate::json::Declared;
use crate::server::{ConnectionLimits, Hosts, Serving};

const SPLIT: &str = "requests";
/// For the last answers to be taken.
const GRACE: Duration = Duration::from_secs(5);
/// A checkpoint may fail, so requests that still wait ask again this often.
const URGE_AGAIN: Duration = Duration::from_secs(1);

struct HttpSource {
    config: Config,
    token: Option<String>,
    declared: Declared,
    demands: Demands,
    is_in_cluster: bool,
    /// A swap hands it on.
    station: Mutex<Arc<Station>>,
}

/// Outlasts restarts, rescales and swaps, which clients therefore do not notice.
#[derive(Default)]
struct Station {
    inbox: Arc<Inbox>,
    serving: Mutex<Option<Serving>>,
}

impl Station {
    fn close(&self) {
        self.inbox.close();
        drop(self.serving.lock().take());
    }
}

impl Drop for Station {
    fn drop(&mut self) {
        self.close();
    }
}

impl HttpSource {
    fn new(config: &Config, spec: &SourceSpec, environment: &Environment<'_>) -> Result<Self, Fault> {
        let token = config.token.as_ref().map(environment.reveal).transpose()?;
        if token.as_ref().is_some_and(|token| token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Fault::refused("`token` must be ASCII text without spaces, and not empty"));
        }
        let declared = Declared { columns: spec.columns.clone(), options: config.options.clone() };
        declared.decoder()?;
        let (fields, event_time) = (config.fields.clone(), spec.event_time.clone());
        let demands = Demands { fields, event_time, clock: environment.clock.clone() };
        let is_in_cluster = environment.share.is_some();
        Ok(Self { config: config.clone(), token, declared, demands, is_in_cluster, station: Mutex::default() })
    }

    fn station(&self) -> Arc<Station> {
        self.station.lock().clone()
    }

    fn listen(&self, inbox: &Arc<Inbox>) -> io::Result<Serving> {
        let (config, listener) = (&self.config, TcpListener::bind(self.config.listen)?);
        tracing::info!("listening for rows on http://{}", listener.local_addr()?);
        let limits = ConnectionLimits {
            patience: PATIENCE,
            grace: GRACE,
            connections: config.max_connections,
            keeps_alive: true,
        };
        Serving::start("http-source", listener, limits, |closed| {
            tokio::spawn(urge(inbox.clone(), config.checkpoint_every));
            let door = Arc::new(Door {
                inbox: inbox.clone(),
                token: self.token.clone(),
                hosts: Hosts::new(&config.listen.to_string(), config.listen.ip()),
                max_body_bytes: config.max_body_bytes,
                room: Semaphore::new(config.max_waiting_bytes),
                closed,
            });
            service_fn(move |request| {
                let door = door.clone();
                async move { Ok::<_, Infallible>(door.answer(request).await) }
            })
        })
    }
}

async fn urge(inbox: Arc<Inbox>, every: Duration) {
    loop {
        let _ = timeout(URGE_AGAIN, inbox.has_taken.notified()).await;
        if inbox.urge() {
            sleep(every).await;
        }
    }
}

fn count_of(splits: impl IntoIterator<Item = SplitState>) -> u64 {
    Position::count_in(splits.into_iter().find(|split| split.name == SPLIT).and_then(|split| split.position).as_deref())
}

impl Source for HttpSource {
    fn begin(&self, restored: Vec<SplitState>) -> Result<Vec<SplitState>, Fault> {
        let station = self.station();
        station.inbox.rewind(count_of(restored.iter().cloned()));
        let mut serving = station.serving.lock();
        if serving.is_none() {
            // The task's last owner may be on this machine, and about to let go.
            let fault = if self.is_in_cluster { Fault::passing } else { Fault::refused };
            let listening = self.listen(&station.inbox);
            *serving =
                Some(listening.map_err(|error| fault(format!("cannot listen on {}: {error}", self.config.listen)))?);
        }
        Ok(restored)
    }

    fn splits(&self, _parallelism: usize, _known: &[&str]) -> Result<Vec<String>, Fault> {
        Ok(vec![SPLIT.into()])
    }

    fn memory(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        Some(self.station())
    }

    fn take_over(&self, memory: Arc<dyn Any + Send + Sync>) {
        memory.downcast().into_iter().for_each(|station| *self.station.lock() = station);
    }

    fn open(&self, _split: &str, position: Option<&[u8]>, waker: &Waker) -> Result<Box<dyn SplitReader>, Fault> {
        let most_keys = self.config.remembered_keys;
        Ok(Box::new(Reader {
            inbox: self.station().inbox.clone(),
            waker: waker.clone(),
            decoder: self.declared.decoder()?,
            demands: self.demands.clone(),
            position: Position::decode(position, most_keys)?,
            most_keys,
            starts: Vec::new(),
        }))
    }

    fn prefetches(&self) -> bool {
        true
    }

    fn urge_with(&self, urge: Urge) {
        self.station().inbox.urge_with(urge);
    }

    fn checkpointed(&self, splits: &mut dyn Iterator<Item = SplitState>, _is_last: bool) {
        self.station().inbox.confirm(count_of(splits));
    }

    fn release(&self) {
        self.station().close();
    }
}
