//! What a Kafka source and a Kafka sink both declare.

use std::collections::BTreeMap;

use serde::Serialize;
use wasmill_api::{Delivery, SinkSpec, Text, Transport};

/// How to reach a Kafka cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct KafkaClient {
    /// `HOST:PORT` of some of its brokers, with commas between them.
    pub brokers: Text,
    /// librdkafka's properties. None is one on which a guarantee rests, and each credential is a secret.
    pub properties: BTreeMap<String, Text>,
}

impl KafkaClient {
    /// Whether both are known to lead to one cluster.
    pub(crate) fn shares_a_broker(&self, other: &Self) -> bool {
        match (&self.brokers, &other.brokers) {
            (Text::Plain(own), Text::Plain(others)) => {
                own.split(',').any(|it| others.split(',').any(|other| it == other))
            }
            (own, others) => own == others,
        }
    }
}

impl Transport for KafkaClient {
    /// A task's transaction has one producer.
    fn carries(&self, sink: &SinkSpec) -> bool {
        let Some(topic) = sink.connector.get::<crate::KafkaSink>() else { return false };
        let is_alike = topic.client.properties.iter().all(|(name, value)| self.properties.get(name) == Some(value));
        sink.delivery == Delivery::ExactlyOnce
            && topic.client.brokers == self.brokers
            && topic.transactional_id.is_none()
            && is_alike
    }
}

/// A schema registry that speaks Confluent's API.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct RegistryConfig {
    /// An `http` or `https` URL.
    pub url: Text,
    /// How to prove who is asking.
    pub login: Option<RegistryLogin>,
    /// A PEM file of more authorities to trust, relative to the job file's folder.
    pub ca_file: Option<String>,
    /// PEM files of this client's certificate and of its key, likewise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<[String; 2]>,
    /// More headers for each request.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Text>,
}

/// The credentials of a schema registry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RegistryLogin {
    /// HTTP basic authentication.
    Basic {
        /// The user's name, or an API key.
        user: Text,
        /// Always a secret.
        password: Text,
    },
    /// A bearer token, always a secret.
    Token(Text),
    /// Bearer tokens from an issuer, by OAuth's client credentials.
    #[serde(rename_all = "kebab-case")]
    Issued {
        /// The issuer's token endpoint.
        token_url: Text,
        /// Who asks.
        client_id: Text,
        /// Always a secret.
        client_secret: Text,
        /// What the token is for.
        scope: Option<Text>,
    },
}
