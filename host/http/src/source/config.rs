//! The keys of a source.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use wasmill_api::config::Kind::{Count, Secret, Size, Time};
use wasmill_api::config::{Checked, Key, Kind, MAX_BYTES, Node, Table};
use wasmill_api::{Endpoints, Environment, Factory, Fault, Source, SourceAbilities, SourceConfig, SourceSpec, Text};
use wasmill_formats::ReadOptions;
use wasmill_formats::names::path_in_data;

use super::HttpSource;
use crate::client::config::read_token;
use crate::json::{self, Declared};

const KEYS: &[Key] = &[
    Key("listen", Kind::Text, "An IP address and a port"),
    Key("token", Secret, "The bearer token that clients must send"),
    Key("max-body-size", Size, "A larger request is refused"),
    Key("max-waiting-size", Size, "Of all the bodies that wait for their answers"),
    Key("max-connections", Count, "Further ones wait to be accepted"),
    Key("checkpoint-every", Time, "How often a checkpoint is asked for while requests wait"),
    Key("remember-keys", Count, "How many of the latest Idempotency-Keys are known"),
];
const BODY_BYTES: u64 = 4 << 20;
const WAITING_BYTES: u64 = 64 << 20;
/// Half of the descriptors that a process usually may have.
const CONNECTIONS: usize = 512;
const CHECKPOINT_EVERY: Duration = Duration::from_millis(100);
const REMEMBERED_KEYS: usize = 10_000;

pub(crate) fn factory() -> Arc<Factory<SourceSpec>> {
    Factory::new(crate::NAME, &[KEYS, &json::keys()], read)
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Config {
    pub listen: SocketAddr,
    pub token: Option<Text>,
    pub max_body_bytes: usize,
    pub max_waiting_bytes: usize,
    pub max_connections: usize,
    pub checkpoint_every: Duration,
    pub remembered_keys: usize,
    pub options: ReadOptions,
    /// The top-level ones that lead to the declared columns.
    #[serde(skip)]
    pub fields: BTreeSet<String>,
}

fn read(step: Table, _job: &str) -> Checked<SourceSpec> {
    let (node, token) = (step.need("listen")?, read_token(step)?);
    let listen = address(node)?;
    if token.is_none() && !listen.ip().to_canonical().is_loopback() {
        let flaw =
            node.place.flaw(format!("other machines can reach {listen}, so source {} needs a `token`", step.name()));
        return Err(flaw.hint("write `token = { secret = \"VAR\" }`, or listen on 127.0.0.1"));
    }
    let body_bytes = step.read("max-body-size", |node| node.size(1..=256 << 20))?.unwrap_or(BODY_BYTES);
    let waiting_bytes = step.read("max-waiting-size", |node| node.size(body_bytes..=MAX_BYTES))?;
    let Declared { columns, options } = Declared::read(step)?;
    let config = Config {
        listen,
        token,
        max_body_bytes: body_bytes as usize,
        max_waiting_bytes: waiting_bytes.unwrap_or(WAITING_BYTES.max(body_bytes)) as usize,
        max_connections: step.read("max-connections", |node| node.integer(1..=65_536))?.unwrap_or(CONNECTIONS),
        checkpoint_every: step.read("checkpoint-every", Node::duration)?.unwrap_or(CHECKPOINT_EVERY),
        remembered_keys: step.read("remember-keys", |node| node.integer(0..=1_000_000))?.unwrap_or(REMEMBERED_KEYS),
        options,
        fields: columns.iter().map(|column| path_in_data(column)[0].to_owned()).collect(),
    };
    Ok(SourceSpec::new(crate::NAME, config, columns))
}

/// No name is looked up, so that a plan can tell who may connect.
fn address(node: &Node) -> Checked<SocketAddr> {
    let text = node.string()?;
    let address = match text.strip_prefix("localhost:") {
        Some(port) => port.parse().ok().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into()),
        None => text.parse().ok(),
    };
    address.ok_or_else(|| node.must_be("an IP address and a port, such as \"127.0.0.1:8080\" or \"[::]:8080\""))
}

pub(crate) fn check_addresses(job: &Endpoints<'_>) -> Checked<()> {
    let sources = Vec::from_iter(job.sources_of::<Config>().map(|(step, config)| (step.name(), config.listen)));
    for (index, (name, listen)) in sources.iter().enumerate().filter(|(_, (_, listen))| listen.port() != 0) {
        if let Some((first, _)) = sources[..index].iter().find(|(_, other)| other == listen) {
            let flaw = name.place.flaw(format!("sources {first} and {name} both listen on {listen}"));
            return Err(flaw.hint("give each a port of its own"));
        }
    }
    Ok(())
}

impl SourceConfig for Config {
    /// It can replay: whatever a checkpoint lacks has had no answer, so it or its client still has that.
    fn abilities(&self) -> SourceAbilities {
        SourceAbilities { is_indivisible: true, consumes: Some("requests"), ..SourceAbilities::default() }
    }

    fn summary(&self) -> Vec<String> {
        vec![format!("listens on http://{}", self.listen)]
    }

    fn open(&self, spec: &SourceSpec, environment: &Environment<'_>) -> Result<Arc<dyn Source>, Fault> {
        Ok(Arc::new(HttpSource::new(self, spec, environment)?))
    }
}
