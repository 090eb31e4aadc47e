//! Looks rows up in a service that answers with JSON.

mod config;
mod doubts;

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Body, Request, StatusCode};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use wasmill_api::text::{Cells, JsonRows};
use wasmill_api::{Answer, Batch, Environment, Fault, Found, Lookup, LookupStep, Reply, Unanswered, display_size};

use self::config::Config;
pub(crate) use self::config::factory;
use self::doubts::{Blanks, is_reordered};
use crate::client::{JSON, Service, Unfit};
use crate::json::{self, Decoder};
use crate::runtime::runtime;

const NULL: &[u8] = b"null";

struct HttpLookup {
    asker: Arc<Asker>,
    concurrency: usize,
    /// The engine bounds what waits here. Dropping it ends the requests that are under way.
    queue: OnceLock<Result<UnboundedSender<(Batch, Reply)>, Fault>>,
}

impl HttpLookup {
    fn new(config: &Config, step: LookupStep<'_>, environment: &Environment<'_>) -> Result<Self, Fault> {
        let asker = Asker {
            service: Service::new(&config.target, config.method(), step.timeout, environment)?,
            body: JsonRows::new(&config.keys[..config.body_columns]),
            decoders: Mutex::new(vec![config.answer.decoder()?]),
            blanks: Mutex::new(Blanks::new(step.name, &config.answer.columns)),
            paused_until: Mutex::default(),
            config: config.clone(),
        };
        Ok(Self { asker: Arc::new(asker), concurrency: step.concurrency, queue: OnceLock::new() })
    }
}

impl Lookup for HttpLookup {
    fn ended(&self) {
        self.asker.blanks.lock().warn();
    }

    fn ask(&self, keys: Batch, reply: Reply) {
        let queue = self.queue.get_or_init(|| {
            let (queue, asked) = unbounded_channel();
            runtime()?.spawn(dispatch(self.asker.clone(), asked, self.concurrency));
            Ok(queue)
        });
        match queue {
            // A reply that is dropped counts as a failed attempt.
            Ok(queue) => drop(queue.send((keys, reply))),
            Err(fault) => reply.send(Err(Unanswered::Fault(fault.clone()))),
        }
    }
}

async fn dispatch(asker: Arc<Asker>, mut asked: UnboundedReceiver<(Batch, Reply)>, concurrency: usize) {
    let mut under_way = JoinSet::new();
    while let Some((keys, reply)) = asked.recv().await {
        if under_way.len() >= concurrency {
            under_way.join_next().await;
        }
        while let Some(until) = asker.pause() {
            sleep_until(until).await;
        }
        if reply.is_wanted() {
            let asker = asker.clone();
            under_way.spawn(async move { reply.send(asker.ask(&keys).await) });
        }
    }
}

struct Asker {
    config: Config,
    service: Service,
    body: JsonRows,
    /// Those that are not in use. Each knows the shape of its last answer.
    decoders: Mutex<Vec<Decoder>>,
    blanks: Mutex<Blanks>,
    /// A `Retry-After` holds for all subtasks, and for the requests that they have queued.
    paused_until: Mutex<Option<Instant>>,
}

impl Asker {
    fn pause(&self) -> Option<Instant> {
        self.paused_until.lock().filter(|&until| until > Instant::now())
    }

    async fn ask(&self, keys: &Batch) -> Answer {
        let answer = match self.request(keys) {
            Ok(request) => self.send(request, keys).await,
            Err(Unfit::Null(_)) => return self.decode(&[NULL]),
            Err(Unfit::Bad(why)) => return Err(Unanswered::Refused(why)),
        };
        match &answer {
            Ok(found) if found.refused.is_empty() => self.blanks.lock().note(keys.rows, &found.columns),
            Err(Unanswered::Away { retry_after: Some(wait), .. }) => {
                let mut until = self.paused_until.lock();
                *until = until.max(Some(Instant::now() + *wait));
            }
            _ => {}
        }
        answer
    }

    async fn send(&self, request: Request, keys: &Batch) -> Answer {
        let sent = request.body().and_then(Body::as_bytes).filter(|_| keys.rows > 1).map(<[u8]>::to_vec);
        let answered = self.service.send(request, self.config.max_answer_bytes as usize).await?;
        let is_list = self.config.target.batch.is_some();
        let body = match (answered.status, &answered.body) {
            // It cannot mean that the service knows none of the keys.
            (StatusCode::NOT_FOUND, _) if is_list => {
                return Err(self.service.misdirected(answered.status, "check `url`"));
            }
            (StatusCode::NOT_FOUND | StatusCode::NO_CONTENT, _) => NULL,
            (StatusCode::ACCEPTED, _) => return Err(self.service.away("answers 202, so it is not ready", None)),
            (_, Some(body)) => json::trimmed(body),
            (_, None) => {
                let limit = display_size(self.config.max_answer_bytes);
                return Err(Unanswered::Refused(format!("the answer is larger than `max-answer-size`, {limit}")));
            }
        };
        if !is_list {
            return self.decode(&[body]);
        }
        let fields = Vec::from_iter(self.config.keys[..self.config.body_columns].iter().map(|field| &*field.name));
        if sent.is_some_and(|sent| is_reordered(&sent, body, &fields)) {
            return Err(Unanswered::Refused("the answer is in another order than the request".into()));
        }
        match json::items(body, "answer").map_err(Unanswered::Refused)? {
            items if items.len() == keys.rows => self.decode(&items),
            items => Err(Unanswered::Refused(format!(
                "the answer is an array of {}, and the request was one of {}",
                items.len(),
                keys.rows
            ))),
        }
    }

    fn request(&self, keys: &Batch) -> Result<Request, Unfit> {
        let mut request = self.service.request(&|name, out| {
            let column = self.config.keys.iter().zip(&keys.columns).find(|(field, _)| field.name == name);
            let cells = column.map(|(field, column)| Cells::new(field.column_type, column));
            cells.filter(|cells| !cells.is_null(0)).map(|cells| cells.push_plain(0, out)).is_some()
        })?;
        if self.config.body_columns > 0 {
            let (rows, is_list, mut body) =
                (self.body.bind(&keys.columns), self.config.target.batch.is_some(), Vec::new());
            for row in 0..keys.rows {
                body.extend(is_list.then_some(if row == 0 { b'[' } else { b',' }));
                rows.push(row, &mut body);
            }
            body.extend(is_list.then_some(b']'));
            request.headers_mut().entry(CONTENT_TYPE).or_insert(JSON);
            *request.body_mut() = Some(body.into());
        }
        Ok(request)
    }

    /// Takes an object or `null` for each key.
    fn decode(&self, items: &[&[u8]]) -> Answer {
        let idle = self.decoders.lock().pop();
        let mut decoder = idle.map_or_else(|| self.config.answer.decoder(), Ok).map_err(Unanswered::Fault)?;
        let mut refused = Vec::new();
        for (place, &item) in items.iter().enumerate() {
            if item == NULL {
                decoder.rows.end_row();
            } else if let Err(error) = decoder.push(item, "answer") {
                refused.push((place, self.service.secrets.about(item, error)));
                decoder.rows.end_row();
            }
        }
        let columns = decoder.rows.finish().map_err(Unanswered::Fault)?.columns;
        self.decoders.lock().push(decoder);
        Ok(Found { columns, refused })
    }
}
