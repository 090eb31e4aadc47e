//! The control topic, which holds the charter.
//!
//! Its writers share one transactional id. Each takes that over, commits a token and waits to read it back:
//! it then knows the latest charter, and can commit the next only if no other writer has come since.

use std::thread;
use std::time::Duration;

use wasmill_api::{Fault, FaultKind};
use wasmill_kafka::{Connection, Message, Transactor};

use crate::charter::Charter;
use crate::follow::{Followed, View};

const CHARTER_KEY: &[u8] = b"job";
const TURN_KEY: &[u8] = b"turn";
/// Short, since a writer that dies holds up every reader for this long.
pub(crate) const TRANSACTION_TIME: Duration = Duration::from_secs(20);
const ATTEMPTS: u64 = 8;

#[derive(Default)]
struct Latest {
    charter: Option<Charter>,
    /// The last few tokens, since a rival's may follow a writer's own before that has looked.
    turns: Vec<Vec<u8>>,
}

impl View for Latest {
    fn apply(&mut self, _partition: usize, record: &Message<'_>) -> Result<(), String> {
        match record.key() {
            Some(CHARTER_KEY) => self.charter = record.value().map(Charter::decode).transpose()?,
            Some(TURN_KEY) => {
                self.turns.drain(..self.turns.len().saturating_sub(63));
                self.turns.extend(record.value().map(<[u8]>::to_vec));
            }
            _ => {}
        }
        Ok(())
    }
}

pub(crate) struct Control {
    connection: Connection,
    topic: String,
    latest: Followed<Latest>,
}

impl Control {
    /// The topic must exist.
    pub fn follow(connection: &Connection, topic: String) -> Result<Self, Fault> {
        let latest = Followed::start(connection, &topic, 1, Latest::default())?;
        Ok(Self { connection: connection.clone(), topic, latest })
    }

    /// Looks at the charter as it was a moment ago.
    pub fn read<R>(&self, look: impl FnOnce(Option<&Charter>) -> R) -> Result<R, Fault> {
        self.latest.read(|latest| look(latest.charter.as_ref()))
    }

    /// Replaces the charter with what `change` makes of it, unless that is nothing, and returns what then stands.
    pub fn amend(
        &self,
        change: impl Fn(Option<&Charter>) -> Result<Option<Charter>, Fault>,
    ) -> Result<Option<Charter>, Fault> {
        let (amendment, mut attempt) = (crate::random_token(), 1);
        loop {
            match self.try_to_amend(&amendment, &change) {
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

    fn try_to_amend(
        &self,
        amendment: &str,
        change: &impl Fn(Option<&Charter>) -> Result<Option<Charter>, Fault>,
    ) -> Result<Option<Charter>, Fault> {
        let mut transactor = Transactor::open(&self.connection, (&self.topic, &self.topic), &[], TRANSACTION_TIME)?;
        let token = crate::random_token().into_bytes();
        transactor.send((&self.topic, 0), TURN_KEY, Some(&token))?;
        transactor.commit()?;
        let standing = self.latest.wait_for(|latest| latest.turns.contains(&token).then(|| latest.charter.clone()))?;
        if standing.as_ref().is_some_and(|charter| charter.amendment == amendment) {
            return Ok(standing);
        }
        let Some(changed) = change(standing.as_ref())? else { return Ok(standing) };
        let changed = Charter { amendment: amendment.into(), ..changed };
        transactor.send((&self.topic, 0), CHARTER_KEY, Some(&crate::to_json(&changed)))?;
        transactor.commit()?;
        self.latest.wait_for(|latest| (latest.charter != standing).then_some(()))?;
        Ok(Some(changed))
    }
}
