use arrow_array::Int64Array;

use super::*;

fn folder(declared: &str, files: &[(&str, &[u8])]) -> Job {
    let job = Job::new("in", declared);
    files.iter().for_each(|(name, content)| job.write(format!("in/{name}"), content));
    job
}

#[test]
fn a_column_that_only_some_files_have_is_null_in_the_others() {
    let parquet = super::parquet::file([("n", Arc::new(Int64Array::from(vec![7])) as ArrayRef)]);
    let files: [(_, &[u8]); 4] = [
        ("a.csv", b"n\n5\n"),
        ("b.avro", &super::avro::numbered(1)),
        ("c.csv", b"n,Added\n6,x\n"),
        ("d.parquet", &parquet),
    ];
    let job = folder("added:string n:int64 s:string", &files);
    job.check().unwrap();
    assert_eq!(job.rows(), ["-|5|-", "-|0|s0", "x|6|-", "-|7|-"]);
    assert_eq!(folder("added:string", &files).rows(), ["-", "-", "x", "-"]);
    for file in files {
        let job = folder("n:int64 adedd:string", &[file, ("z.csv", b"n,added\n1,x\n"), ("z.jsonl", b"{}\n")]);
        assert_fault(job.check(), FaultKind::Refused, "there is no column \"adedd\"");
        assert_fault(job.read(), FaultKind::Lasting, "there is no column \"adedd\"");
    }
}

#[test]
fn a_field_that_only_some_structs_have_is_null_in_the_others() {
    let with = |name: &str| {
        let field = Arc::new(arrow_schema::Field::new(name, DataType::Int64, false));
        let inner = arrow_array::StructArray::from(vec![(field, Arc::new(Int64Array::from(vec![1])) as ArrayRef)]);
        super::parquet::file([("nest", Arc::new(inner) as ArrayRef)])
    };
    let job = folder("x:int64:nest.x y:int64:nest.y", &[("a.parquet", &with("x")), ("b.parquet", &with("y"))]);
    assert_eq!(job.rows(), ["1|-", "-|1"]);
}

#[test]
fn a_csv_file_whose_header_cannot_be_read_is_not_taken_for_one_that_lacks_columns() {
    for (content, words) in
        [(&b"1,2\n3,4\n"[..], "`header`"), (b"n:\xc3\xa9\n1:2\n", "`delimiter`"), (b"n,\xe9\n1,2\n", "`encoding`")]
    {
        let job = folder("n:int64 é:int64", &[("a.csv", "n,é\n1,2\n".as_bytes()), ("b.csv", content)]);
        assert_fault(job.read(), FaultKind::Lasting, words);
    }
}
