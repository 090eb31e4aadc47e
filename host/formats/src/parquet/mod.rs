//! Apache Parquet.

mod decoders;
mod encoders;
mod leaves;
mod ranges;
mod read;
mod schema;
mod write;

use wasmill_api::{Fault, Schema};

use self::read::ParquetReader;
use self::write::{ParquetFormat, join};
use crate::infer::in_fields;
use crate::{DataFile, Decoding, Footer, Format, Reader, Spec, Whole, Writer};

impl Format {
    pub const PARQUET: Self = Self(&Spec {
        name: "parquet",
        number: 4,
        extensions: &["parquet", "pq"],
        has_header: true,
        is_divisible: true,
        reader: Some(Reader::Container(|file, decoding, range, at| {
            Ok(Box::new(ParquetReader::open(file, decoding, range, at)?))
        })),
        infer: Some(columns),
        writer: Some(Writer::Container(
            |layout, compression, helpers| {
                Ok(Box::new(ParquetFormat::new(&layout.schema, compression, helpers.clone())))
            },
            Some(Footer {
                join_files: |all, small, out| join(all, small, out),
                join_bytes: |all, small, out| join(all, small, out),
            }),
        )),
        ..Spec::NONE
    });
}

fn columns(file: &dyn DataFile, _: Decoding) -> Result<Schema, Fault> {
    let name = file.name();
    let metadata = match file.open_whole().map_err(|error| Fault::io(format_args!("cannot read {name}"), &error))? {
        Whole::Local(file) => schema::load_metadata(&file, name),
        Whole::Remote(object) => schema::load_metadata(&ranges::Ranges::of_object(name, object), name),
    };
    Ok(in_fields(metadata?.schema().fields()))
}
