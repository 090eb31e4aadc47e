use ::parquet::arrow::ArrowWriter;
use ::parquet::data_type::{FixedLenByteArrayType, Int96, Int96Type};
use ::parquet::file::properties::WriterProperties;
use ::parquet::file::writer::SerializedFileWriter;
use ::parquet::schema::parser::parse_message_type;
use arrow_array::types::{DurationSecondType, Int32Type};
use arrow_array::{
    Date32Array, Decimal128Array, DictionaryArray, DurationMillisecondArray, DurationNanosecondArray,
    DurationSecondArray, Float64Array, Int32Array, ListArray, RecordBatch, StringArray, StructArray,
    TimestampNanosecondArray, UInt64Array,
};

use super::resume::assert_resumes_anywhere;
use super::*;

pub fn sample() -> Vec<u8> {
    let inner: ArrayRef = Arc::new(Int32Array::from(vec![7, 8, 9]));
    let fields = vec![arrow_schema::Field::new("x", DataType::Int32, false)].into();
    let lists = [Some(vec![Some(1), None]), None, Some(Vec::new())];
    let columns: [(_, ArrayRef); 9] = [
        ("Small", Arc::new(Int32Array::from(vec![Some(1), None, Some(3)]))),
        ("big", Arc::new(UInt64Array::from(vec![1, u64::MAX, 3]))),
        ("real", Arc::new(Float64Array::from(vec![1.0, 2.0, 2.5]))),
        ("money", Arc::new(Decimal128Array::from(vec![-5, 100, 250]).with_precision_and_scale(5, 2).unwrap())),
        ("at", Arc::new(TimestampNanosecondArray::from(vec![-1, 1999, 0]))),
        ("day", Arc::new(Date32Array::from(vec![0, 1, -1]))),
        ("word", Arc::new(DictionaryArray::<Int32Type>::from_iter(["a", "b", "a"]))),
        ("nest", Arc::new(StructArray::new(fields, vec![inner], Some(vec![true, false, true].into())))),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))),
    ];
    file(columns)
}

pub fn file(columns: impl IntoIterator<Item = (impl AsRef<str>, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(2)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

const DECLARED: &str = "small:int64 money:decimal(6,3) at:timestamp day:timestamp word:string x:int64:nest.x list:json";

#[test]
fn values_are_converted_exactly() {
    let rows = ["1|-0.050|@-1|@0|a|7|[1,null]", "-|1.000|@1|@86400000000|b|-|-", "3|2.500|@0|@-86400000000|a|9|[]"];
    assert_eq!(Job::with("a.parquet", sample(), DECLARED).rows(), rows);
    assert_eq!(Job::with("a.parquet", sample(), "").rows().len(), 3);
}

#[test]
fn a_value_that_does_not_fit_costs_its_row() {
    let output = Job::with("a.parquet", sample(), "big:int64 real:int64").read().unwrap();
    assert_eq!(output.rows, ["1|1"]);
    output.assert_rejects(&[("a.parquet, row 2", "range"), ("a.parquet, row 3", "whole")]);
    assert_eq!(output.rejects[1].raw.as_deref(), Some(&br#"{"big":3,"real":2.5}"#[..]));
}

#[test]
fn a_missing_or_mistyped_column_is_refused() {
    assert_fault(Job::with("a.parquet", sample(), "wrod:string").check(), FaultKind::Refused, "nearest is \"word\"");
    assert_fault(Job::with("a.parquet", sample(), "at:int64").check(), FaultKind::Refused, "declare it as timestamp");
}

#[test]
fn int96_timestamps_reach_the_year_9999() {
    let schema = Arc::new(parse_message_type("message m { required int96 t; }").unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int96Type>().write_batch(&[Int96::from(vec![0, 0, 5_373_484])], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    assert_eq!(Job::with("a.parquet", writer.into_inner().unwrap(), "t:timestamp").rows(), ["@253402214400000000"]);
}

#[test]
fn durations_are_microseconds_whatever_their_unit() {
    let columns: [(_, ArrayRef); 4] = [
        ("list", Arc::new(ListArray::from_iter_primitive::<DurationSecondType, _, _>([Some([Some(1)]), None]))),
        ("s", Arc::new(DurationSecondArray::from(vec![1, i64::MAX]))),
        ("ms", Arc::new(DurationMillisecondArray::from(vec![1000, 0]))),
        ("ns", Arc::new(DurationNanosecondArray::from(vec![1_000_000_001, 0]))),
    ];
    let output = Job::with("a.parquet", file(columns), "ns:int64 ms:int64 s:int64 list:json").read().unwrap();
    assert_eq!(output.rows, ["1000000|1000000|1000000|[1000000]"]);
    output.assert_rejects(&[("a.parquet, row 2", "range")]);
}

#[test]
fn a_uuid_is_its_usual_text_and_an_interval_is_named() {
    let schema = "message m { required fixed_len_byte_array(12) i (INTERVAL); \
        required group g { required fixed_len_byte_array(16) u (UUID); } }";
    let mut writer =
        SerializedFileWriter::new(Vec::new(), Arc::new(parse_message_type(schema).unwrap()), Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    for value in [&[0; 12][..], b"\x00123456789abcdef"] {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<FixedLenByteArrayType>().write_batch(&[value.to_vec().into()], None, None).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    let mut job = Job::with("a.parquet", writer.into_inner().unwrap(), "s:string:g.u b:bytes:g.u g:json");
    let text = "00313233-3435-3637-3839-616263646566";
    assert_eq!(job.rows(), [format!("{text}|\\x00123456789abcdef|{{\"u\":\"{text}\"}}")]);
    let proposed = crate::files::infer_columns(&job.folder.path().join("a.parquet"), None, &job.file.options);
    assert_eq!(proposed.unwrap(), columns("g:struct<u:string>"));
    job.columns = columns("i:string");
    assert_fault(job.check(), FaultKind::Refused, "wasmill has no type for it");
}

#[test]
fn a_string_that_would_be_null_in_csv_is_null_as_a_number() {
    let strings: ArrayRef = Arc::new(StringArray::from(vec!["", "NA", "7"]));
    assert_eq!(Job::with("a.parquet", file([("n", strings)]), "n:int64").rows(), ["-", "-", "7"]);
}

#[test]
fn a_page_that_fails_its_checksum_is_damage() {
    let mut bytes = include_bytes!("fixtures/checksums.parquet").to_vec();
    assert_eq!(Job::with("a.parquet", &bytes, "n:int64").rows(), ["1000", "2000", "3000"]);
    let at = memchr::memmem::find(&bytes, &2000_i64.to_le_bytes()).unwrap();
    bytes[at + 1] ^= 0x40;
    assert_fault(Job::with("a.parquet", &bytes, "n:int64").read(), FaultKind::Lasting, "checksum");
}

#[test]
fn row_groups_are_divided_and_resume_anywhere() {
    let mut job = Job::with("a.parquet", sample(), "big:int64 word:string");
    let whole = job.read().unwrap();
    assert_resumes_anywhere(&*job.source().unwrap(), 1);
    let mut reader = job.source().unwrap().open("a.parquet", None, Waker::noop()).unwrap();
    let position = reader.read(1).map(|_| reader.position()).unwrap();
    job.file.split_bytes = Some(200);
    assert_eq!(job.read().unwrap(), whole);
    assert_resumes_anywhere(&*job.source().unwrap(), 1);
    job.write("a.parquet", [&sample()[..], b"x"].concat());
    assert_fault(job.resumed("a.parquet", &position, false), FaultKind::Lasting, "changed");
}

#[test]
fn a_damaged_file_is_a_lasting_fault_and_never_a_panic() {
    let whole = sample();
    assert_fault(Job::with("a.parquet", &whole[..whole.len() - 9], DECLARED).read(), FaultKind::Lasting, "cut short");
    let (mut random, job) = (fastrand::Rng::with_seed(6), Job::new("a.parquet", DECLARED));
    for _ in 0..500 {
        let mut bytes = whole.clone();
        bytes[random.usize(..whole.len())] = random.u8(..);
        job.write("a.parquet", bytes);
        assert!(job.read().err().is_none_or(|fault| fault.kind == FaultKind::Lasting));
    }
}

#[test]
fn a_wide_parquet_file_is_decoded_a_few_megabytes_at_a_time() {
    let zeros: ArrayRef = Arc::new(Int32Array::from(vec![0; 3000]));
    let batch = RecordBatch::try_from_iter((0..256).map(|n| (format!("c{n}"), zeros.clone()))).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let declared: String = (0..256).rev().map(|n| format!("C_{n}:int64 ")).collect();
    let job = Job::with("a.parquet", writer.into_inner().unwrap(), &declared);
    let source = job.source().unwrap();
    let split = source.splits(1, &[]).unwrap().remove(0);
    let Ok(Read::Rows(read, _)) = source.open(&split, None, Waker::noop()).unwrap().read(3000) else {
        panic!("no rows")
    };
    assert_eq!((read.rows, read.columns.len()), (2048, 256));
}
