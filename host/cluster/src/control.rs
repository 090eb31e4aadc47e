//! The control topic, which holds the job record.
//!
//! Its writers share one transactional id. Each takes that over, commits a token and waits to read it back:
//! it then knows the latest job record, and can commit the next only if no other writer has come since.

use std::thread;
use std::time::Duration;

use wasmill_api::{Fault, FaultKind};
use wasmill_kafka::{Connection, Message, Transactor};

use crate::follow::{Followed, View};
use crate::job_record::JobRecord;

const JOB_KEY: &[u8] = b"job";
const FENCE_KEY: &[u8] = b"turn";
/// Short, since a writer that dies holds up every reader for this long.
pub(crate) const TRANSACTION_TIME: Duration = Duration::from_secs(20);
const ATTEMPTS: u64 = 8;

#[derive(Default)]
struct Latest {
    record: Option<JobRecord>,
    /// The last few tokens, since a rival's may follow a writer's own before that has looked.
    fences: Vec<Vec<u8>>,
}

impl View for Latest {
    fn apply(&mut self, _partition: usize, message: &Message<'_>) -> Result<(), String> {
        match message.key() {
            Some(JOB_KEY) => self.record = message.value().map(JobRecord::decode).transpose()?,
            Some(FENCE_KEY) => {
                self.fences.drain(..self.fences.len().saturating_sub(63));
                self.fences.extend(message.value().map(<[u8]>::to_vec));
            }
            _ => {}
        }
        Ok(())
    }
}

pub(crate) struct ControlTopic {
    connection: Connection,
    topic: String,
    latest: Followed<Latest>,
}

impl ControlTopic {
    /// The topic must exist.
    pub fn follow(connection: &Connection, topic: String) -> Result<Self, Fault> {
        let latest = Followed::start(connection, &topic, 1, Latest::default())?;
        Ok(Self { connection: connection.clone(), topic, latest })
    }

    /// Looks at the job record as it was a moment ago.
    pub fn read<R>(&self, look: impl FnOnce(Option<&JobRecord>) -> R) -> Result<R, Fault> {
        self.latest.read(|latest| look(latest.record.as_ref()))
    }

    /// Replaces the job record with what `change` makes of it, unless that is nothing, and returns what then stands.
    pub fn update(
        &self,
        change: impl Fn(Option<&JobRecord>) -> Result<Option<JobRecord>, Fault>,
    ) -> Result<Option<JobRecord>, Fault> {
        let (update_token, mut attempt) = (crate::random_token(), 1);
        loop {
            match self.try_to_update(&update_token, &change) {
                Err(fault) if fault.kind == FaultKind::Passing && attempt < ATTEMPTS => {
                    tracing::debug!("{fault}");
                    // Rivals fence each other, so they must not try again in step.
                    thread::sleep(Duration::from_millis(fastrand::u64(..300 * attempt)));
                    attempt += 1;
                }
                outcome => return outcome,
            }
        }
    }

    fn try_to_update(
        &self,
        update_token: &str,
        change: &impl Fn(Option<&JobRecord>) -> Result<Option<JobRecord>, Fault>,
    ) -> Result<Option<JobRecord>, Fault> {
        let mut transactor = Transactor::open(&self.connection, &self.topic, &self.topic, &[], TRANSACTION_TIME)?;
        let token = crate::random_token().into_bytes();
        transactor.send(&self.topic, 0, FENCE_KEY, Some(&token))?;
        transactor.commit()?;
        let current = self.latest.wait_for(|latest| latest.fences.contains(&token).then(|| latest.record.clone()))?;
        if current.as_ref().is_some_and(|record| record.update_token == update_token) {
            return Ok(current);
        }
        let Some(changed) = change(current.as_ref())? else { return Ok(current) };
        let changed = JobRecord { update_token: update_token.into(), ..changed };
        transactor.send(&self.topic, 0, JOB_KEY, Some(&crate::to_json(&changed)))?;
        transactor.commit()?;
        self.latest.wait_for(|latest| (latest.record != current).then_some(()))?;
        Ok(Some(changed))
    }
}
