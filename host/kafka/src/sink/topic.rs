//! What a topic accepts. A message that it refused after its checkpoint would block every later one,
//! so each is held to these rules beforehand.

use std::thread;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, ConfigResource, ResourceSpecifier};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer;
use smart_default::SmartDefault;
use wasmill_api::Fault;
use wasmill_api::text::timestamp;

use super::sender::{PATIENCE, Sender, while_polling};
use crate::Connection;

/// More than the framing of a batch that holds one message, whose limit is the topic's.
const FRAMING_BYTES: usize = 128;
/// How long a topic that was just created may take to reach a broker.
const SPREAD: Duration = Duration::from_secs(2);
/// A message ages until it is sent, so this much of the age that a topic allows, or else half, is kept back.
const AGEING_MILLIS: i64 = 600_000;

/// By default, what is assumed of a topic whose settings this client may not read: Kafka's defaults.
#[derive(Clone, Copy, Debug, SmartDefault)]
pub(super) struct Rules {
    /// Of a batch of messages, and so of one.
    #[default(1_000_000)]
    pub max_bytes: usize,
    /// The topic is compacted.
    pub needs_key: bool,
    /// How far a timestamp may lie before the broker's clock, and after it.
    #[default(i64::MAX)]
    pub max_age_millis: i64,
    #[default(3_600_000)]
    pub max_lead_millis: i64,
    /// The broker deletes a message that is older, by its own timestamp.
    #[default(7 * 86_400_000)]
    pub retention_millis: i64,
    /// The settings could be read.
    pub is_known: bool,
}

impl Rules {
    /// Refuses a topic that does not exist.
    pub fn fetch(connection: &Connection, topic: &str) -> Result<Self, Fault> {
        find(connection, topic)?;
        let admin = connection.create(&connection.config(&[], &[]), connection.context(), AdminClient::inner)?;
        let options = AdminOptions::new().request_timeout(Some(PATIENCE));
        let described =
            futures::executor::block_on(admin.describe_configs([&ResourceSpecifier::Topic(topic)], &options));
        let doing = format_args!("cannot read the settings of the topic `{topic}`");
        let described = described.map_err(|error| connection.reporter().fault(doing, &error))?.pop();
        Ok(Self::of(described.and_then(Result::ok).as_ref(), connection.number("message.max.bytes")))
    }

    fn of(settings: Option<&ConfigResource>, asked_bytes: Option<usize>) -> Self {
        let get = |name: &str| settings?.get(name)?.value.as_deref();
        let usual = Self::default();
        // A broker that compresses a batch measures it again, and data that does not compress grows a little.
        let compresses = get("compression.type").is_some_and(|codec| !matches!(codec, "producer" | "uncompressed"));
        let room = |bytes: usize| if compresses { bytes.saturating_sub(bytes / 128 + 32) } else { bytes };
        let allowed_bytes = get("max.message.bytes").and_then(|bytes| bytes.parse().ok()).map(room);
        let bound = |name: &str, usual: i64| match get("message.timestamp.type") {
            Some("LogAppendTime") => i64::MAX,
            _ => {
                get(name).or(get("message.timestamp.difference.max.ms")).and_then(|it| it.parse().ok()).unwrap_or(usual)
            }
        };
        let deletes = get("cleanup.policy").is_none_or(|policy| policy.contains("delete"));
        let retention = get("retention.ms").and_then(|millis| millis.parse().ok()).unwrap_or(usual.retention_millis);
        let expires = deletes && retention >= 0 && get("message.timestamp.type") != Some("LogAppendTime");
        Self {
            retention_millis: if expires { retention } else { i64::MAX },
            is_known: get("cleanup.policy").is_some(),
            // The last is librdkafka's own limit.
            max_bytes: allowed_bytes.into_iter().chain(asked_bytes).min().unwrap_or(usual.max_bytes).min(1_000_000_000),
            needs_key: get("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
            max_age_millis: bound("message.timestamp.before.max.ms", usual.max_age_millis),
            max_lead_millis: bound("message.timestamp.after.max.ms", usual.max_lead_millis),
        }
    }

    /// `bytes` is the message's size in a parcel.
    #[inline]
    pub fn check_size(&self, bytes: usize) -> Result<(), String> {
        if bytes + FRAMING_BYTES <= self.max_bytes {
            return Ok(());
        }
        Err(format!(
            "a message of {} bytes, with its framing, is larger than the {} that the topic's `max.message.bytes` and \
             the property `message.max.bytes` allow",
            bytes + FRAMING_BYTES,
            self.max_bytes
        ))
    }

    #[inline]
    pub fn check_time(&self, millis: i64, now_millis: i64) -> Result<(), String> {
        let max_age_millis = self.max_age_millis - AGEING_MILLIS.min(self.max_age_millis / 2);
        let (problem, setting) = match millis.saturating_sub(now_millis) {
            // librdkafka would take zero for the present.
            _ if millis <= 0 => return Err(format!("a message's timestamp must be after {}", timestamp(0))),
            lead if lead > self.max_lead_millis => ("ahead", "after"),
            lead if lead.saturating_neg() > max_age_millis => ("back, by the time that it may be sent,", "before"),
            lead if lead.saturating_neg() > self.retention_millis => {
                return Err(
                    "its timestamp is older than the topic's `retention.ms`, so the broker would delete it at \
                            once; raise that, or leave `timestamp` out"
                        .into(),
                );
            }
            _ => return Ok(()),
        };
        Err(format!("its timestamp is further {problem} than the topic's `message.timestamp.{setting}.max.ms` allows"))
    }
}

fn find(connection: &Connection, topic: &str) -> Result<(), Fault> {
    let probe = Sender::new(connection, Rules::default(), &[])?;
    let (began, mut first_answer) = (Instant::now(), None);
    for patience in (0..).map(|tries| Duration::from_secs(1 << tries.min(2))) {
        let fetch = || probe.producer.client().fetch_metadata(Some(topic), patience);
        let error = match while_polling(|| probe.poll(), fetch) {
            Ok(metadata) => match metadata.topics().first().and_then(|topic| topic.error()) {
                Some(error) => KafkaError::MetadataFetch(error.into()),
                None => break,
            },
            Err(error) => error,
        };
        let fault = connection.reporter().fault(format_args!("cannot find the topic `{topic}`"), &error);
        if error.rdkafka_error_code() == Some(Code::UnknownTopicOrPartition)
            && first_answer.get_or_insert_with(Instant::now).elapsed() > SPREAD
        {
            return Err(Fault::refused(format!("the topic `{topic}` does not exist; create it, or correct `topic`")));
        }
        if fault.kind != wasmill_api::FaultKind::Passing || began.elapsed() > PATIENCE {
            return Err(fault);
        }
        probe.warn_if_slow(began);
        thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}
