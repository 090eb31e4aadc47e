//! Apache Avro, in container files and in messages with a schema registry. docs/avro.md states the rules.
//!
//! arrow-avro decodes and encodes. It trusts its input, though: one bad value spoils a whole batch, and a few
//! bytes can make it allocate gigabytes. So each schema is checked and written anew for it ([`schema`]), each
//! record is walked before it is handed over ([`walk`]), and a file's blocks are unpacked within a limit.

mod conform;
mod container;
mod encode;
mod events;
mod file;
mod frame;
mod framed;
mod json;
mod messages;
mod records;
mod schema;
mod walk;

use arrow_schema::DataType;
use wasmill_api::{Fault, Field};

use self::encode::AvroFormat;
use self::file::{AvroReader, file_fields};
pub(crate) use self::frame::Frames;
use self::framed::Framed;
pub use self::json::AsJson;
use self::messages::AvroMessages;
#[cfg(fuzzing)]
pub use self::records::{Records, Refusal};
#[cfg(not(fuzzing))]
pub(crate) use self::schema::Schema;
#[cfg(fuzzing)]
pub use self::schema::Schema;
use crate::infer::{as_meant, in_fields};
use crate::{DataFile, Format, Reader, Spec, Writer};

impl Format {
    pub const AVRO: Self = Self(&Spec {
        name: "avro",
        number: 5,
        extensions: &["avro"],
        has_header: true,
        needs_registry: true,
        reader: Some(Reader::Container(|file, decoding, _, position| {
            Ok(Box::new(AvroReader::open(file, decoding, position)?))
        })),
        infer: Some(|file, decoding| in_avro(file, decoding.options.avro_events)),
        writer: Some(Writer::Container(
            |layout, codec, _| Ok(Box::new(AvroFormat::new("Row", &layout.schema, codec)?)),
            None,
        )),
        decoder: Some(|decoding| Ok(Box::new(Framed::new(decoding)?))),
        encoder: Some(|encoding| Ok(Box::new(AvroMessages::new(encoding)?))),
        ..Spec::NONE
    });
}

fn in_avro(file: &dyn DataFile, has_events: bool) -> Result<Vec<Field>, Fault> {
    let (fields, meanings) = file_fields(file)?;
    match fields.find("after").map(|(_, field)| field.data_type()) {
        _ if !has_events => Ok(in_fields(&fields)),
        Some(DataType::Struct(row)) => Ok(as_meant(in_fields(row), &meanings, Some("after"))),
        _ => {
            Err(Fault::refused(format!("{} has no record `after`, so it does not hold Debezium's events", file.name())))
        }
    }
}

fn no_registry() -> Fault {
    Fault::refused("Avro messages need a `schema-registry`")
}
