//! Makes librdkafka's clients from what a step declares.

use std::path::Path;
use std::sync::Arc;

use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, ClientContext};
use wasmill_api::{Fault, Reveal, Text};

use crate::oauth::{Login, Registration};
use crate::{Context, KafkaClient, Reporter};

/// What holds unless the job says otherwise.
const DEFAULTS: &[(&str, &str)] = &[
    ("client.id", "wasmill"),
    ("socket.keepalive.enable", "true"),
    // librdkafka would wait up to 10 s to notice that a broker is back.
    ("reconnect.backoff.max.ms", "2000"),
    ("log.connection.close", "false"),
    ("log.thread.name", "false"),
];

/// Pairs of names for one property. Only the second is used, so that a job's value always replaces a default.
const ALIASES: &[(&str, &str)] = &[
    ("linger.ms", "queue.buffering.max.ms"),
    ("compression.type", "compression.codec"),
    ("retries", "message.send.max.retries"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("max.partition.fetch.bytes", "fetch.message.max.bytes"),
    ("sasl.mechanism", "sasl.mechanisms"),
    ("sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id"),
    ("sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.secret"),
];

fn usual_name(name: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, usual)| usual)
}

/// A consumer, producer or admin client, which gets its connection's tokens.
#[derive(derive_more::Deref)]
pub struct Client<T> {
    /// First, so that it ends before the client does.
    _registration: Option<Registration>,
    #[deref]
    client: T,
}

/// A consumer that subscribes to nothing.
pub type PlainConsumer = Client<BaseConsumer<Context>>;

/// One step's way to its cluster, with the secrets revealed. It has no `Debug`, which would print them.
#[derive(Clone)]
pub struct Connection {
    properties: Vec<(String, String)>,
    reporter: Arc<Reporter>,
    login: Option<Arc<Login>>,
}

impl Connection {
    /// Checks the properties, and connects to nothing. `folder` is the job file's.
    pub fn new(client: &KafkaClient, folder: &Path, reveal: Reveal<'_>) -> Result<Self, Fault> {
        let (mut properties, mut secrets) = (Vec::new(), Vec::new());
        let declared = client.properties.iter().map(|(name, text)| (name.as_str(), text));
        for (name, text) in declared.chain([("bootstrap.servers", &client.brokers)]) {
            let mut value = reveal(text)?;
            if !matches!(text, Text::Plain(_)) {
                // A message names one broker, not the list.
                let parts = value.split(',').filter(|_| name == "bootstrap.servers").map(str::trim);
                secrets.extend(parts.chain([&*value]).map(str::to_owned));
            }
            if name.ends_with(".location") && value != "probe" {
                value = folder.join(value).to_string_lossy().into_owned();
            }
            properties.push((usual_name(name).to_owned(), value));
        }
        let name = format!("Kafka at {}", client.brokers.shown());
        let reporter = Arc::new(Reporter::new(name, secrets));
        let connection = Self { login: Login::take(&mut properties, &reporter)?, properties, reporter };
        connection.config(&[], &[]).create_native_config().map_err(|error| connection.refusal(&error))?;
        Ok(connection)
    }

    /// The same without brokers or an issuer. Its clients connect to nothing, and are refused as the real ones would be.
    pub fn rehearsal(&self) -> Self {
        let properties = self.properties.iter().filter(|(name, _)| name != "bootstrap.servers").cloned().collect();
        Self { properties, reporter: self.reporter.clone(), login: None }
    }

    /// The value that the job gives a property.
    pub(super) fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().rfind(|(own, _)| own == name).map(|(_, value)| &**value)
    }

    /// The same, as a number.
    pub(super) fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.property(name)?.parse().ok()
    }

    /// The job's properties, over `defaults` and under `fixed`.
    pub fn config(&self, defaults: &[(&str, &str)], fixed: &[(&str, &str)]) -> ClientConfig {
        let declared = self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        // Were librdkafka first, OpenSSL would free its state at exit, under threads that still use it.
        openssl::init();
        let mut config = ClientConfig::new();
        for (name, value) in DEFAULTS.iter().chain(defaults).copied().chain(declared).chain(fixed.iter().copied()) {
            config.set(name, value);
        }
        let level = if config.get("debug").is_some() { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Warning };
        config.set_log_level(level);
        config
    }

    /// A consumer or producer. It reports errors only while it is polled. `handle` finds librdkafka's within it.
    pub fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
        &self,
        config: &ClientConfig,
        context: C,
        handle: fn(&T) -> &rdkafka::client::Client<C>,
    ) -> Result<Client<T>, Fault> {
        let client: T = config.create_with_context(context).map_err(|error| self.refusal(&error))?;
        let native = handle(&client).native_ptr();
        // SAFETY: `Client` drops the registration first.
        let registration = self.login.as_ref().map(|login| unsafe { login.register(native) }).transpose()?;
        Ok(Client { _registration: registration, client })
    }

    /// One with the properties of [`Self::config`].
    pub fn consumer(&self, defaults: &[(&str, &str)], fixed: &[(&str, &str)]) -> Result<PlainConsumer, Fault> {
        self.create(&self.config(defaults, fixed), self.context(), BaseConsumer::client)
    }

    /// For a consumer. A producer's context passes its logs and errors on to one of these.
    pub fn context(&self) -> Context {
        Context::new(self.reporter.clone(), self.property("debug").is_some())
    }

    /// Turns this connection's errors into log lines and faults.
    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    /// The error's own text is not used, since it ends with the value.
    fn refusal(&self, error: &KafkaError) -> Fault {
        let why = match error {
            KafkaError::ClientConfig(_, why, name, _) => {
                format!("the property {name:?} is refused: {why}; `properties` are librdkafka's, not Java's")
            }
            KafkaError::Nul(_) => "a property holds a NUL character".to_owned(),
            KafkaError::ClientCreation(why) => format!("cannot make a Kafka client: {why}; check `properties`"),
            other => format!("cannot make a Kafka client: {other}"),
        };
        Fault::refused(self.reporter.scrub(&why))
    }
}
