//! What the formats whose messages name their schema in a registry have in common: Avro and Protobuf.

mod frame;
mod schemas;

use wasmill_api::Fault;

pub use self::frame::SchemaId;
pub(crate) use self::frame::{FRAME_BYTES, WriterSchema, Writers, is_framed, push_frame};
pub use self::schemas::Schemas;

/// What a schema is written in.
#[derive(Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
pub enum Language {
    Avro,
    Protobuf,
}

/// A schema, or one that a schema refers to. In a list, each comes after all that it refers to.
#[derive(Clone, Default)]
pub struct SchemaText {
    /// What others call it.
    pub name: String,
    pub text: String,
    /// The names of those that it refers to.
    pub references: Vec<String>,
}

impl From<String> for SchemaText {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl AsRef<[u8]> for SchemaText {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

/// A schema registry. Its calls wait for the server.
pub trait SchemaRegistry: Send + Sync {
    /// The schema of this id. `subject` says in which context, though the schema may be under another.
    fn fetch(&self, language: Language, id: SchemaId, subject: &str) -> Result<Fetched, Fault>;

    /// The id and texts of a subject's version, or of its latest.
    fn fetch_version(
        &self,
        language: Language,
        subject: &str,
        version: Option<u32>,
    ) -> Result<(u32, Vec<SchemaText>), Fault>;

    /// The latest version of a subject that may have none.
    fn fetch_latest(&self, language: Language, subject: &str) -> Result<Fetched, Fault>;

    /// The id of the last of `texts`, which is added to the subject unless it is there. So is each other one, to the
    /// subject of its name.
    fn register(&self, language: Language, subject: &str, texts: &[SchemaText]) -> Result<u32, Fault>;

    /// Logs a passing fault that is being retried, unless one has just been.
    fn warn(&self, fault: &Fault);
}

/// What the registry has under an id or a subject.
pub enum Fetched {
    /// The schema, after those that it refers to.
    Texts(Vec<SchemaText>),
    /// Why no message of this schema can be read.
    Unusable(String),
    Nothing,
}
