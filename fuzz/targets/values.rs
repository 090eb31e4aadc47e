//! A byte of options, a value, and perhaps a `pattern` on a second line. The standard library and chrono must agree.
#![no_main]

use arrow_array::ArrowPrimitiveType;
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use chrono::{DateTime, NaiveDateTime};
use wasmill_api::text::{date, timestamp};
use wasmill_api::{ColumnType, SourceColumn, TimeUnit};
use wasmill_formats::fuzzing::Column;
use wasmill_formats::{DateOrder, ReadOptions};
use wasmill_fuzz::{column, first_line, pick};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let &[choice, ref rest @ ..] = data else { return };
    let (text, pattern) = first_line(rest);
    let options = ReadOptions {
        decimal_mark: pick(choice, &[None, Some('.'), Some(','), None]),
        date_order: pick(choice >> 2, &[None, Some(DateOrder::DayFirst), Some(DateOrder::MonthFirst), None]),
        ..ReadOptions::default()
    };
    let mut times = column("t", ColumnType::Timestamp);
    times.unit = pick(choice >> 4, &[None, Some(TimeUnit::S), Some(TimeUnit::Ms), Some(TimeUnit::Ns)]);
    times.pattern = str::from_utf8(pattern).ok().filter(|pattern| !pattern.is_empty()).map(Into::into);
    check_numbers(text, &options);
    check_time(text, &times, &options);
    check_date(text, &times, &options);
});

fn read<T: ArrowPrimitiveType>(text: &[u8], column: &SourceColumn, options: &ReadOptions) -> Option<T::Native> {
    let mut column = Column::new(column, options).ok()?;
    column.push_text(text).ok()?;
    Some(column.finish().unwrap().as_primitive::<T>().value(0))
}

fn check_numbers(text: &[u8], options: &ReadOptions) {
    let integer = read::<Int64Type>(text, &column("n", ColumnType::Int64), options);
    let float = read::<Float64Type>(text, &column("n", ColumnType::Float64), options);
    let decimal = read::<Decimal128Type>(text, &column("n", ColumnType::Decimal { precision: 38, scale: 4 }), options);
    let text = String::from_utf8_lossy(text);
    if let Ok(theirs) = text.parse::<i64>() {
        assert_eq!(integer, Some(theirs));
    }
    if let (Some(ours), Ok(theirs), None) = (float, text.parse::<f64>(), options.decimal_mark) {
        assert_eq!(ours.to_bits(), theirs.to_bits());
    }
    if let Some(integer) = integer {
        assert_eq!(decimal, Some(i128::from(integer) * 10_000));
    }
    if let Some(decimal) = decimal {
        assert_eq!(float, format!("{decimal}e-4").parse().ok());
    }
}

/// A date reads back from its spelling, and starts at the timestamp that the same text gives.
fn check_date(text: &[u8], times: &SourceColumn, options: &ReadOptions) {
    let plain = column("d", ColumnType::Date);
    let dates = SourceColumn { field: plain.field.clone(), zone: "Asia/Tokyo".parse().ok(), ..times.clone() };
    let Some(days) = read::<Date32Type>(text, &dates, options) else { return };
    assert_eq!(read::<Date32Type>(date(days).as_bytes(), &plain, options), Some(days));
    assert_eq!(read::<TimestampMicrosecondType>(text, times, options), i64::from(days).checked_mul(86_400_000_000));
}

fn check_time(text: &[u8], times: &SourceColumn, options: &ReadOptions) {
    let Some(ours) = read::<TimestampMicrosecondType>(text, times, options) else { return };
    let plain = column("t", ColumnType::Timestamp);
    assert_eq!(read::<TimestampMicrosecondType>(timestamp(ours).as_bytes(), &plain, options), Some(ours));
    let text = String::from_utf8_lossy(text);
    let theirs = match &times.pattern {
        None => DateTime::parse_from_rfc3339(&text).ok().map(|time| time.to_utc()),
        // A pattern means what it does to Python, which reads fractions, short years and zones' names otherwise.
        Some(pattern) if pattern.contains(['f', 'y', 'D', 'x', 'Z']) => None,
        Some(pattern) if pattern.contains(['z', '+']) => {
            DateTime::parse_from_str(&text, pattern).ok().map(|time| time.to_utc())
        }
        Some(pattern) => NaiveDateTime::parse_from_str(&text, pattern).ok().map(|time| time.and_utc()),
    };
    assert!(theirs.is_none_or(|theirs| theirs.timestamp_micros() == ours), "{ours} is not {theirs:?}");
}
