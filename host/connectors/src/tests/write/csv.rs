use std::sync::Arc;

use arrow_array::{Float64Array, TimestampMicrosecondArray};

use super::*;

#[test]
fn csv_gives_every_time_six_digits_of_fraction() {
    let times = TimestampMicrosecondArray::from(vec![0, 250_000, 1]).with_timezone("UTC");
    assert_eq!(
        Job::new(Format::CSV, &[("t", ColumnType::Timestamp)]).run(&[Batch::new(3, vec![Arc::new(times)])]),
        ["t\n1970-01-01T00:00:00.000000Z\n1970-01-01T00:00:00.250000Z\n1970-01-01T00:00:00.000001Z\n"]
    );
}

#[test]
fn text_is_exact_in_csv_and_never_a_formula_in_excel_csv() {
    for (text, exact, disarmed) in [
        ("=1+2", "=1+2", "'=1+2"),
        ("+1", "+1", "'+1"),
        ("-1", "-1", "'-1"),
        ("@SUM(A1)", "@SUM(A1)", "'@SUM(A1)"),
        ("＝1", "＝1", "'＝1"),
        (" =1", "\" =1\"", "' =1"),
        ("\tx", "\"\tx\"", "'\tx"),
        ("\n=1", "\"\n=1\"", "\"'\n'=1\""),
        ("=A(\"x\",1)", r#""=A(""x"",1)""#, r#""'=A(""x"",1)""#),
        ("a;=1;\"+2", r#""a;=1;""+2""#, r#""a;'=1;'""+2""#),
        ("a=1-2;b", "a=1-2;b", "a=1-2;b"),
    ] {
        let write = |format| Job::new(format, &[(text, ColumnType::String)]).run(&[strings(&[Some(text)])]);
        assert_eq!(write(Format::CSV), [format!("{exact}\n{exact}\n")]);
        assert_eq!(write(Format::EXCEL_CSV), [format!("\u{feff}{disarmed}\n{disarmed}\n")]);
    }
}

#[test]
fn numbers_stay_numbers_in_excel_csv() {
    let mut batch = numbers([-7, 0]);
    batch.columns.push(Arc::new(Float64Array::from(vec![-1.5, f64::NEG_INFINITY])));
    batch.columns.push(Arc::new(TimestampMicrosecondArray::from(vec![None, Some(i64::MAX)]).with_timezone("UTC")));
    let schema = [("i", ColumnType::Int64), ("f", ColumnType::Float64), ("t", ColumnType::Timestamp)];
    assert_eq!(
        Job::new(Format::EXCEL_CSV, &schema).run(&[batch]),
        ["\u{feff}i,f,t\n-7,-1.5,\n0,'-inf,'+294247-01-10T04:00:54.775807Z\n"]
    );
}
