//! What a Kafka source and a Kafka sink both declare.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Text;

/// How to reach a Kafka cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct KafkaClient {
    /// `HOST:PORT` of some of its brokers, with commas between them.
    pub brokers: Text,
    /// librdkafka's properties. None is one on which a guarantee rests, and each credential is a secret.
    pub properties: BTreeMap<String, Text>,
}

/// A schema registry that speaks Confluent's API.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Registry {
    /// An `http` or `https` URL.
    pub url: Text,
    /// How to prove who is asking.
    pub login: Option<RegistryLogin>,
    /// A PEM file of more authorities to trust, relative to the job file's folder.
    pub ca_file: Option<String>,
}

/// The credentials of a schema registry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
}
