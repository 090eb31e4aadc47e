//! Protocol Buffers in messages, by `.proto` files or a schema registry. docs/protobuf.md states the rules.
//!
//! The libraries only [`compile`] a [`schema`]. A [`plan`] is made of that and the columns, by which the [`wire`] format
//! is [`read`] straight into builders, and another by which it is written straight from columns ([`encode`]).

mod compile;
mod config;
mod decode;
mod derive;
mod encode;
mod frame;
mod from_json;
mod messages;
mod plan;
mod read;
mod scalar;
mod schema;
#[cfg(test)]
mod tests;
mod to_json;
mod types;
mod wire;
mod write;

pub use self::config::{KEYS, ProtoConfig, Protos};
pub use self::decode::Whole;
pub(crate) use self::schema::Schema;
use crate::{Format, Spec};

impl Format {
    pub const PROTOBUF: Self = Self(&Spec {
        name: "protobuf",
        needs_registry: true,
        decoder: Some(decode::fields),
        encoder: Some(|encoding| Ok(Box::new(messages::ProtoMessages::new(encoding)?))),
        ..Spec::NONE
    });
}
