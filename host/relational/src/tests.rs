//! Pins what the manual promises, and what becomes of mistakes and failing rows.

use arrow_array::{ArrayRef, Int64Array, UInt32Array};
use arrow_select::take::take;
use serde_json::{Value, json};
use wasmill_api::guest::{Call, CallError, Clocks, Failure, NoMaps, OutputRows};
use wasmill_api::text::row_json;
use wasmill_api::{ColumnType, Field, Schema, arrow_type};
use wasmill_plan::{InputDescription, Mistake, ModuleCall, ModuleSpec, Transform};

use crate::{check, functions, module};

/// Columns with their names.
#[derive(Clone, Default)]
struct Rows(Schema, Vec<ArrayRef>, usize);

impl Rows {
    fn json(&self) -> Vec<Value> {
        (0..self.2).map(|row| serde_json::from_str(&row_json(&self.0, &self.1, row)).unwrap()).collect()
    }
}

fn call(config: Value, input: &Rows, changes: &[u8]) -> Result<(Schema, OutputRows), Failure> {
    let signature = check(&serde_json::from_value(config.clone()).unwrap(), &input.0)
        .unwrap_or_else(|it| panic!("{config}: {it:?}"));
    let at = |field: &Field| input.1[input.0.iter().position(|it| it.name == field.name).unwrap()].clone();
    let columns = Vec::from_iter(signature.reads.iter().map(at));
    let (name, key, fields) = (String::new(), Vec::new(), signature.reads);
    let inputs = vec![InputDescription { name, fields, key, timed: false, changelog: false, broadcast: false }];
    let bound = ModuleCall { module: ModuleSpec { config, ..<_>::default() }, inputs, ..<_>::default() };
    let clocks = Clocks { watermark: 0, now: 1_800_000_000_000_000 };
    let call = Call { rows: input.2, columns: &columns, changes, clocks, ..Call::default() };
    match module(&bound).unwrap().guest(0, 1).process(&call, &NoMaps) {
        Ok(mut effects) => Ok((signature.makes, effects.outputs.remove(0))),
        Err(CallError::Failed(failure)) => Err(failure),
        Err(fatal) => panic!("{fatal:?}"),
    }
}

fn run(config: Value, input: &Rows) -> Rows {
    let (fields, rows) = call(config.clone(), input, &[]).unwrap_or_else(|failure| panic!("{config}: {failure:?}"));
    for (field, column) in fields.iter().zip(&rows.columns) {
        assert_eq!((column.data_type(), column.len()), (&arrow_type(field.column_type), rows.count), "{config}");
    }
    Rows(fields, rows.columns, rows.count)
}

fn manual() -> String {
    std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/transforms.md")).unwrap()
}

/// The pieces of code in each cell of each row of the tables that start with `header`.
fn table(header: &str) -> Vec<Vec<Vec<String>>> {
    let manual = manual().replace("\\|", "\0");
    let rows = manual.split("\n\n").filter(|block| block.starts_with(header)).flat_map(|block| block.lines().skip(2));
    let code = |cell: &str| cell.split('`').skip(1).step_by(2).map(|it| it.replace('\0', "|")).collect();
    rows.map(|row| row.split('|').skip(1).map(code).collect()).collect()
}

/// The manual's row, then one of nulls, then the first again.
fn example() -> Rows {
    let columns = table("| Column |").into_iter().map(|row| (row[0][0].clone(), Value::from(&*row[2][0])));
    let Rows(fields, columns, _) =
        run(json!({ "columns": Value::Object(columns.collect()) }), &Rows(vec![], vec![], 1));
    let types = table("| Column |").into_iter().map(|row| row[1][0].parse::<ColumnType>().unwrap());
    assert_eq!(Vec::from_iter(fields.iter().map(|field| field.column_type)), Vec::from_iter(types));
    let picks = UInt32Array::from(vec![Some(0), None, Some(0)]);
    Rows(fields, columns.iter().map(|column| take(column, &picks, None).unwrap()).collect(), 3)
}

fn integers(values: impl IntoIterator<Item = i64>) -> Rows {
    let column = Int64Array::from_iter_values(values);
    Rows(vec![Field::new("n", ColumnType::Int64)], vec![std::sync::Arc::new(column.clone())], column.len())
}

fn one(expression: &str) -> Value {
    json!({ "columns": { "x": expression } })
}

#[test]
fn every_example_in_the_manual_gives_its_result() {
    let (input, rows, mut wrong) = (example(), table("| Expression |"), Vec::new());
    for row in &rows {
        assert_eq!(row[0].len(), row[1].len(), "{row:?}");
        for (expression, wanted) in row[0].iter().zip(&row[1]) {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(one(expression), &input)));
            let got = outcome.map_or_else(
                |_| vec![String::new(); 3],
                |it| Vec::from_iter((0..3).map(|row| row_json(&it.0, &it.1, row))),
            );
            if got[0] != format!("{{\"x\":{wanted}}}") || got[2] != got[0] {
                wrong.push(format!("{expression}: {got:?}, not {wanted}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    let shown = rows.iter().flat_map(|row| &row[0]).cloned().collect::<Vec<_>>().join(" ");
    let is_shown = |name: &&str| shown.split(|it: char| !it.is_alphanumeric() && it != '_').any(|word| word == *name);
    assert_eq!(Vec::from_iter(functions::names().filter(|name| !is_shown(name))), [""; 0]);
}

#[test]
fn results_have_column_types_and_keep_json_apart_from_text() {
    for (expression, wanted) in [
        ("length(name) - 1", "int64"),
        ("array_length(tags) - 1", "int64"),
        ("price * qty", "decimal(30,2)"),
        ("ratio * 1.5", "float64"),
        ("coalesce(ratio, 1.5)", "float64"),
        ("case when qty > 1 then ratio else 0.5 end", "float64"),
        ("greatest(ratio, 0.5)", "float64"),
        ("1e3", "float64"),
        ("doc", "json"),
        ("coalesce(doc -> 'a', doc)", "json"),
        ("coalesce(doc, name)", "string"),
        ("cast(doc as string)", "string"),
        ("cast(name as json)", "json"),
        ("json_items(doc)[1]", "json"),
        ("named_struct('d', doc, 'n', length(name))", "struct<d: json, n: int64>"),
        ("[doc, doc]", "list<json>"),
        ("array_append(json_items(doc), name)", "list<string>"),
    ] {
        let made = check(&serde_json::from_value(one(expression)).unwrap(), &example().0).unwrap().makes;
        assert_eq!(made[0].column_type.to_string(), wanted, "{expression}");
    }
}

#[test]
fn nulls_and_odd_floats_are_those_of_sql() {
    for (expression, wanted) in [
        ("qty + 1", json!([4, null, 4])),
        ("qty in (1, null)", json!([null, null, null])),
        ("qty > 1 or true", json!([true, true, true])),
        ("customer.id", json!([7, null, 7])),
        ("concat(name, 'x') = 'x'", json!([false, true, false])),
        ("-ratio * 0 = 0.0", json!([true, null, true])),
        ("-ratio * 0 in (0, 1, 2, 3, 4)", json!([true, null, true])),
        ("ratio / 0 > 1.5", json!([true, null, true])),
        ("ratio * 1e300 between 0.5 and 1e301", json!([true, null, true])),
        ("(ratio / 0 - ratio / 0) > 1.5", json!([true, null, true])),
    ] {
        let got = run(one(expression), &example()).json();
        assert_eq!(Value::from_iter(got.iter().map(|row| row["x"].clone())), wanted, "{expression}");
    }
}

#[test]
fn times_intervals_and_groups_are_those_of_postgres() {
    let (far, mut wrong) = ("(t + interval '7975 years')", Vec::new());
    for (expression, wanted) in [
        ("t - timestamp '2024-01-01' > interval '1 day'", json!(true)),
        ("t - timestamp '2024-01-01' between '2 months' and interval '70 days'", json!(true)),
        ("interval '1 day' > interval '25 hours'", json!(false)),
        ("day + interval '9 hours'", json!("2024-02-29T09:00:00Z")),
        ("extract(hour from to_timestamp_millis(qty) at time zone 'Asia/Tokyo')", json!(9)),
        ("extract(hour from cast(t as timestamp) at time zone ('Europe/' || customer.city))", json!(4)),
        ("to_timestamp('2024-01-01 12:00 +0100', '%F %R %z') at time zone 'Asia/Tokyo'", json!("2024-01-01T20:00:00Z")),
        ("cast('2024-01-01T12:00:00Z' as timestamptz) at time zone 'Asia/Tokyo'", json!("2024-01-01T21:00:00Z")),
        ("day at time zone 'Asia/Tokyo'", json!("2024-02-28T15:00:00Z")),
        ("to_timestamp(1700000000120e-3 + qty / 1e3)", json!("2023-11-14T22:13:20.123Z")),
        ("date_trunc('hour', to_timestamp(-qty)) - interval '1 day 1 second'", json!("1969-12-30T22:59:59Z")),
        ("extract(minute from date_trunc('minute', to_timestamp(-qty)))", json!(59)),
        ("to_char(day, '%a %j')", json!("Thu 060")),
        ("to_timestamp(day)", json!("2024-02-29T00:00:00Z")),
        ("to_unixtime(to_timestamp_millis(-qty))", json!(-1)),
        ("floor(qty + 9007199254740990)", json!(9007199254740993i64)),
        ("nullif(-ratio * 0, 0)", json!(null)),
        (&format!("{far} > '2024-01-01' and {far} > day and date '9999-12-31' > now()"), json!(true)),
        (&format!("coalesce({far}, day)"), json!("9999-03-10T03:30:15Z")),
        (&format!("cast({far} at time zone 'Asia/Tokyo' as date)"), json!("9999-03-10")),
        (&format!("extract(epoch from {far} - t) > 2e11"), json!(true)),
        (&format!("to_timestamp(cast({far} as string))"), json!("9999-03-10T03:30:15Z")),
        (r"regexp_match(url, '(ftp)?(\w+)=(\d+)')", json!([null, "id", "42"])),
        ("regexp_match(url, 'CART', 'i')", json!(["cart"])),
        ("regexp_replace(customer.city, '(O)', 'US$5\\1')", json!("US$5Oslo")),
    ] {
        let got = run(one(expression), &example()).json()[0]["x"].take();
        wrong.extend((got != wanted).then(|| format!("{expression}: {got}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    let named = run(json!({ "columns": { "user": "n", "interval": "n", "x": "user + interval" } }), &integers([2]));
    assert_eq!(named.json()[0]["x"], 4);
}

#[test]
fn the_first_row_that_fails_is_named_and_nothing_wraps_around() {
    for (expression, bad, words) in [
        ("n + 1", i64::MAX, "verflow"),
        ("n - 2", i64::MIN, "verflow"),
        ("n * 2", i64::MAX, "verflow"),
        ("-n", i64::MIN, "verflow"),
        ("abs(n)", i64::MIN, "verflow"),
        ("n / -1", i64::MIN, "verflow"),
        ("10 / n", 0, "zero"),
        ("10 % n", 0, "zero"),
        ("cast(n as decimal(4,2))", 100, "too large"),
        ("cast(n as decimal(38,0)) * 15000000000000000000", i64::MAX, "does not fit in decimal(38,0)"),
        ("cast(case when n = 0 then 'x' else '1' end as int64)", 0, "'x'"),
        ("cast(n * 1e10 as int64)", i64::MAX, "cast"),
        ("cast(case when n = 0 then '{' else '1' end as json)", 0, "`{` is not JSON"),
        ("to_timestamp(n)", i64::MAX, ""),
        ("to_timestamp_millis(n)", i64::MAX, ""),
        ("make_date(2024, 2, n)", 30, ""),
    ] {
        let input = integers((0..1000).map(|row| if row == 357 || row == 900 { bad } else { 1 }));
        let failure = call(one(expression), &input, &[]).map(drop).expect_err(expression);
        assert!(failure.row == Some(357) && failure.message.contains(words), "{expression}: {failure:?}");
        assert!(failure.message.starts_with("column `x`: "), "{failure:?}");
    }
}

#[test]
fn a_guard_keeps_rows_from_what_would_fail_on_them() {
    let input = integers([5, 0, 2, 1]);
    for config in [
        json!({ "columns": { "x": "10 / n" }, "where": "n <> 0" }),
        json!({ "columns": { "x": "10 / n" }, "where": "n <> 0 and 10 / n > 0" }),
        json!({ "columns": { "x": "case when n <> 0 then 10 / n end" }, "where": "x > 0" }),
        json!({ "columns": { "x": "10 / n" }, "where": "not (n = 0 or 10 / n < 0)" }),
    ] {
        assert_eq!(run(config, &input).json(), [2, 5, 10].map(|x| json!({ "x": x })));
    }
}

#[test]
fn columns_see_the_input_and_earlier_columns_and_where_sees_the_results() {
    let config = json!({ "columns": { "n": "n * 10", "a": "n + 1", "b": "a + 1" }, "where": "n > 10 and b > 0" });
    assert_eq!(run(config, &integers([1, 2])).json(), [json!({ "n": 20, "a": 3, "b": 4 })]);
}

#[test]
fn unnest_gives_a_row_for_each_item_and_reads_only_the_fields_in_use() {
    let item = "named_struct('id', n, 'more', named_struct('a', 1, 'b', n))";
    let lists = format!(
        "case when n = 1 then [{item}, null, {item}] when n = 2 then [{item}][2:2] when n = 4 then [{item}] end"
    );
    let input = run(json!({ "columns": { "items": lists, "n": "n" } }), &integers([1, 2, 3, 4]));
    let config = json!({ "unnest": "items", "columns": { "x": "items.more.b + n" }, "where": "n > 0" });
    let reads = check(&serde_json::from_value(config.clone()).unwrap(), &input.0).unwrap().reads;
    assert_eq!(reads[0].column_type.to_string(), "list<struct<more: struct<b: int64>>>");
    let xs = Value::from_iter(run(config.clone(), &input).json().iter().map(|row| row["x"].clone()));
    assert_eq!(xs, json!([2, null, 2, 8]));
    let (_, rows) = call(config, &input, &[1, 2, 1, 2]).unwrap();
    assert_eq!((&rows.parents.unwrap()[..], &rows.changes.unwrap()[..]), (&[0, 0, 0, 3][..], &[3, 3, 3, 0][..]));
}

#[test]
fn an_update_that_leaves_or_enters_the_condition_is_a_delete_or_an_insert() {
    let (_, rows) =
        call(json!({ "where": "n > 0" }), &integers([1, 2, 1, 0, 0, 1, 1]), &[1, 2, 1, 2, 1, 2, 3]).unwrap();
    assert_eq!(&rows.changes.unwrap()[..], [1, 2, 3, 0, 3]);
}

#[test]
fn a_mistake_is_named_at_its_place() {
    let (input, mut wrong) = (example().0, Vec::new());
    let nested = |start: &str, end: &str, depth| format!("{}qty{}", start.repeat(depth), end.repeat(depth));
    for (expression, place, words) in [
        ("qty + prise", "prise", "unknown column `prise` did you mean `price`?"),
        ("name = \"test\"", "\"test\"", "single quotes"),
        ("'é' ||\n lowr(name)", "lowr", "unknown function `lowr` did you mean `lower`?"),
        ("1 + customer.cty", "customer", "unknown field `cty`; did you mean `city`?"),
        ("tags.a", "tags", "a list has no field `a`"),
        ("doc.a", "doc", "`->> 'name'`"),
        ("doc -> 'a' = 'x'", "doc", "still has its quotes"),
        ("1 < qty + name", "qty", "`+` does not take int64 and string"),
        ("1 + sqrt(tags)", "sqrt", "`sqrt` does not take (list<string>)"),
        ("lower()", "lower", "`lower` does not take ()"),
        ("qty +", "", "found the end"),
        ("qty qty", "qty", "expected an operator"),
        ("name = 'a", "'a", "unterminated"),
        ("sum(qty)", "sum", "needs several rows"),
        ("qty > 'many'", "qty", "'many'"),
        ("t > 'yesterday'", "t", "yesterday"),
        ("9223372036854775807 + 1 + qty", "922", "verflow"),
        ("regexp_like(name, '(')", "regexp_like", "regexp_like"),
        ("name ~ '('", "name", "regexp_like"),
        ("date_trunc('fortnight', t)", "date_trunc", "fortnight"),
        ("t at time zone 'Mars/Olympus'", "t at", "Mars/Olympus"),
        ("cast(name as timestamp) at time zone 'Asia/Tokyo'", "name", "`from_local(TIME, ZONE)`"),
        ("to_char(t, 'yyyy-MM-dd')", "to_char", "has no `%`"),
        ("extract(hour from t - t)", "t - t", "only `epoch`"),
        ("t - t > 5", "t", "compares only with another"),
        ("regexp_match(name, '(')", "regexp_match", "unclosed group"),
        ("1 + `qty`", "`qty`", "not backticks"),
        ("lpad(name, qty)", "lpad", "must be a constant"),
        ("cast(qty as timestamp)", "qty", "needs a unit"),
        ("cast(qty as money)", "qty", "unknown type `money`"),
        ("t - t", "t", "no column holds an interval"),
        ("null", "null", "give it a type"),
        ("(select 1)", "(", "no subqueries"),
        (&nested("(", ")", 500), "(", "at most 100 deep"),
        (&nested("1 + ", "", 500), "1", "at most 100 deep"),
        (&nested("1 + ", "", 50_000), "1", "at most 4096"),
        (&nested("coalesce(", ", 1)", 40), "coalesce", "too large"),
    ] {
        let transform: Transform = serde_json::from_value(one(expression)).unwrap();
        let Mistake { offset, message, hint, .. } = check(&transform, &input).expect_err(expression);
        let said = format!("{message} {}", hint.unwrap_or_default());
        if !expression[offset..].starts_with(place) || !said.contains(words) {
            wrong.push(format!("{expression:.50} at {offset}: {said}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(run(one(&nested("1 + ", "", 99)), &example()).json()[0]["x"], 102);
}
