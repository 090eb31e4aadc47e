//! The routes. Each reads its request, and calls the job on a thread of its own.

use std::sync::Arc;
use std::thread;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::timeout;
use wasmill_api::Fault;
use wasmill_http::server::{Closed, receive};
use wasmill_plan::PlanFormat;

use super::{Limits, Rejection, dashboard, json};
use crate::wire::{Query, SwapHead};
use crate::{Served, exposition};

/// Compiling a module recurses deeply, and at the start of a run it has the main thread's stack.
const STACK_BYTES: usize = 8 << 20;
/// Pages that wait for the ending. A browser's tabs share six connections to a server, and need some to ask with.
const MAX_WAITING: usize = 4;

type Answer = Result<Response, Rejection>;
type Shared = State<Arc<Api>>;

struct Api {
    job: Arc<dyn Served>,
    limits: Limits,
    closed: Closed,
    // Counted apart, so that no number of swaps keeps a status or a stop out.
    reads: Arc<Semaphore>,
    changes: Arc<Semaphore>,
    stops: Arc<Semaphore>,
    /// These need no token, so they must not take the others' turns.
    scrapes: Arc<Semaphore>,
    waiting: Arc<Semaphore>,
}

pub(super) fn router(job: Arc<dyn Served>, limits: Limits, closed: Closed) -> Router {
    let [reads, changes, stops, scrapes] = [(); 4].map(|()| Arc::new(Semaphore::new(limits.calls)));
    let waiting = Arc::new(Semaphore::new(MAX_WAITING));
    dashboard::routes(Router::new())
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "alive\n"))
        .route("/readyz", get(readiness))
        .route("/activity", get(activity))
        .route("/ending", get(ending))
        .route("/v1/status", get(status))
        .route("/v1/plan", get(plan))
        .route("/v1/swap", post(swap))
        .route("/v1/rollback", post(rollback))
        .route("/v1/rescale", post(rescale))
        .route("/v1/savepoint", post(savepoint))
        .route("/v1/stop", post(stop))
        .fallback(async || {
            let routes = "status, plan, swap, rollback, rescale, savepoint and stop";
            Rejection(StatusCode::NOT_FOUND, format!("no such route; under /v1 there are {routes}"))
        })
        .method_not_allowed_fallback(async || {
            Rejection(StatusCode::METHOD_NOT_ALLOWED, "routes that only read take GET, and the others POST".to_owned())
        })
        .with_state(Arc::new(Api { job, limits, closed, reads, changes, stops, scrapes, waiting }))
}

async fn status(State(api): Shared, request: Request) -> Answer {
    parameters(request, &[])?;
    Ok(json(&api.call(api.read_turn().await?, |job| job.status()).await?))
}

async fn metrics(State(api): Shared) -> Answer {
    let text = api.call(turn(&api.scrapes)?, |job| Ok(exposition::encode(&job.metrics()))).await?;
    Ok(([(CONTENT_TYPE, exposition::CONTENT_TYPE)], text).into_response())
}

async fn readiness(State(api): Shared) -> (StatusCode, String) {
    api.job
        .unreadiness()
        .map_or((StatusCode::OK, "ready\n".into()), |why| (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")))
}

async fn activity(State(api): Shared, request: Request) -> Answer {
    let step = parameters(request, &["step"])?.need("step").ok().map(str::to_owned);
    Ok(json(&api.call(api.read_turn().await?, move |job| job.activity(step.as_deref())).await?))
}

/// The server closes as the run ends, so only a request that is already here can learn how it ended.
async fn ending(State(api): Shared) -> Answer {
    let _turn = turn(&api.waiting)?;
    // A page that has gone is not noticed, so the wait has a limit.
    let _ = timeout(api.limits.patience, api.closed.wait()).await;
    Ok(json(&api.job.ending()))
}

async fn plan(State(api): Shared, request: Request) -> Answer {
    let format = parameters(request, &["format"])?.format()?;
    let text = api.call(api.read_turn().await?, move |job| job.plan(format)).await?;
    let kind = if format == PlanFormat::Json { "application/json" } else { "text/plain; charset=utf-8" };
    Ok(([(CONTENT_TYPE, kind)], text).into_response())
}

async fn swap(State(api): Shared, request: Request) -> Answer {
    let query = Query::decode(request.uri().query().unwrap_or(""), SwapHead::PARAMETERS)?;
    let length = request.body().size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
    let length =
        length.ok_or_else(|| Rejection(StatusCode::LENGTH_REQUIRED, "a swap needs a Content-Length".to_owned()))?;
    let head = SwapHead::decode(&query, length)?;
    head.check_size().map_err(|problem| Rejection(StatusCode::PAYLOAD_TOO_LARGE, problem))?;
    let turn = turn(&api.changes)?;
    let request = head.complete(api.receive(request.into_body()).await?)?;
    Ok(json(&api.call(turn, |job| job.swap(request)).await?))
}

async fn rollback(State(api): Shared, request: Request) -> Answer {
    let step = parameters(request, &["step"])?.need("step")?.to_owned();
    Ok(json(&api.call(turn(&api.changes)?, move |job| job.rollback(&step)).await?))
}

async fn rescale(State(api): Shared, request: Request) -> Answer {
    let query = parameters(request, &["step", "parallelism"])?;
    let (step, parallelism) = (query.need("step")?.to_owned(), query.number("parallelism")?);
    Ok(json(&api.call(turn(&api.changes)?, move |job| job.rescale(&step, parallelism)).await?))
}

async fn savepoint(State(api): Shared, request: Request) -> Answer {
    let folder = parameters(request, &["dir"])?.folder()?;
    Ok(json(&api.call(turn(&api.changes)?, move |job| job.savepoint(&folder)).await?))
}

async fn stop(State(api): Shared, request: Request) -> Answer {
    let drain = parameters(request, &["drain"])?.flag("drain")?;
    Ok(json(&api.call(turn(&api.stops)?, move |job| job.stop(drain)).await?))
}

/// For a route without a body. One that came would hold parameters that the client expects to count.
fn parameters(request: Request, known: &[&str]) -> Result<Query, String> {
    if !request.body().is_end_stream() {
        return Err("this route takes no body; put its parameters in the query".to_owned());
    }
    Query::decode(request.uri().query().unwrap_or(""), known)
}

fn turn(calls: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit, Rejection> {
    calls.clone().try_acquire_owned().map_err(|_| busy())
}

fn busy() -> Rejection {
    Rejection(StatusCode::TOO_MANY_REQUESTS, "too many such requests are in progress; try again later".to_owned())
}

impl Api {
    /// Reads are quick, so they queue where changes are refused.
    async fn read_turn(&self) -> Result<OwnedSemaphorePermit, Rejection> {
        let turn = timeout(self.limits.patience, self.reads.clone().acquire_owned()).await;
        turn.ok().and_then(Result::ok).ok_or_else(busy)
    }

    /// Synchronous WASI panics inside a runtime, its blocking pool included, so this is a plain thread.
    async fn call<T: Send + 'static>(
        &self,
        turn: OwnedSemaphorePermit,
        work: impl FnOnce(&dyn Served) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let (sender, answer) = oneshot::channel();
        let job = self.job.clone();
        let started = thread::Builder::new().name("request".into()).stack_size(STACK_BYTES).spawn(move || {
            let result = work(&*job);
            drop(turn);
            // The work stands even if nobody waits for the answer any more.
            let _ = sender.send(result);
        });
        started.map_err(|error| Fault::refused(format!("cannot start a thread for the request: {error}")))?;
        answer.await.unwrap_or_else(|_| Err(Fault::lasting("the request met a bug; see the job's log")))
    }

    async fn receive(&self, body: Body) -> Result<Vec<u8>, Rejection> {
        tokio::select! {
            bytes = receive(body, (self.limits.patience, self.limits.upload_time), |_| Ok(())) => {
                bytes.map_err(|(status, problem)| Rejection(status, problem))
            }
            () = self.closed.wait() => Err(Fault::refused("the job has ended").into()),
        }
    }
}
