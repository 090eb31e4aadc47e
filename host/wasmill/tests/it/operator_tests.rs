//! `wasmill test` fails when it should, and says why.

use serde_json::json;

use crate::languages::built;
use crate::support::{Folder, Printed};

const STEPS: &str = r#"[source.orders]
columns = { account = "string", op = "string", name = "string", amount = "int64" }
[operator.ledger]
input = "orders"
key-by = ["account"]
module = 'MODULES/ledger.wasm'
config = { label = "", big = 0 }
"#;
const ADDS: &str = r#"[[turn]]
rows = '''
{"account": "a", "op": "add", "amount": 1}
{"account": "b", "op": "add", "amount": 2}
'''
"#;
const SUMS: &str = "expect = '''\n{\"result\": 1}\n{\"result\": 2}\n'''\n";

#[track_caller]
fn test(text: &str, flags: &str, status: i32) -> Printed {
    let folder = Folder::new();
    folder.write("my.test.toml", text.replace("MODULES", built("conformance", "rust").to_str().unwrap()));
    folder.call(&format!("test {flags}"), status)
}

#[test]
fn each_kind_of_difference_fails_a_test() {
    test(&format!("{STEPS}{ADDS}{SUMS}"), "", 0);
    test(&format!("\u{feff}{STEPS}{ADDS}{SUMS}").replace('\n', "\r\n"), "", 0);
    let swapped = "expect = '''\n{\"result\": 2}\n{\"result\": 1}\n'''\n";
    test(&format!("{STEPS}{ADDS}{swapped}any-order = true"), "", 0);
    for (expectations, problem) in [
        (swapped.to_owned(), r#"row 1 is {"result": 1}, not {"result": 2}"#),
        ("expect = '{\"result\": 1}'".into(), r#"unexpected {"account": "b""#),
        (SUMS.replace("2}", "2}\n{\"result\": 2}") + "any-order = true", r#"missing {"result": 2}"#),
        (SUMS.replace("1}", "null}"), r#"not {"result": null}"#),
        (format!("{SUMS}errors = ['boom']"), "missing an error"),
        (format!("{SUMS}logs = ['hello']"), "no line has"),
        (format!("{SUMS}counters.adds = 3"), "rose by 2, not 3"),
        (format!("{SUMS}gauges.balance = 3"), "never set"),
        (format!("{SUMS}expect-side.audit = '{{\"balance\": 1}}'"), "`expect-side.audit`: missing"),
        (format!("{SUMS}expect-side.other = ''"), "no side output"),
        (format!("{SUMS}swap.config = {{ label = 'x', big = 1 }}\nrefused = 'label'"), "was not refused"),
        (format!("{SUMS}swap.config = {{ big = 1 }}"), "was refused"),
    ] {
        let printed = test(&format!("{STEPS}{ADDS}{expectations}"), "", 1);
        assert!(printed.stdout.contains("my.test.toml:8") && printed.stdout.contains(problem), "{}", printed.stdout);
    }
}

#[test]
fn lists_and_structs_are_compared_whole_and_exactly() {
    let with = |item: &str, status| {
        let steps =
            STEPS.replace(" }\n[operator", ", l = 'list<struct<j: json, d: decimal(38,0), s: string>>' }\n[operator");
        let row = r#"{"op": "add", "amount": 1, "l": [{"j": {"a": 1, "b": [2]}, "d": 100000000000000000001}]}"#;
        test(&format!("{steps}[[turn]]\nrows = '{row}'\nexpect = '{{\"l\": [{item}]}}'"), "", status)
    };
    let same = r#"{"d": 100000000000000000001, "j": { "b": [ 2 ], "a": 1 }}"#;
    with(same, 0);
    for other in [same.replace("01", "02"), same.replace("[ 2 ]", "[]"), format!("{same}, null"), "{}".into()] {
        let shown = with(&other, 1).stdout;
        assert!(
            shown.contains(r#"is {"l": [{"j": {"a":1,"b":[2]}, "d": 100000000000000000001, "s": null}]}"#),
            "{shown}"
        );
    }
    with(&same.replace("\"d\"", "\"t\": 0, \"d\""), 2).says(&[r#"column "l": there is no field "t" in struct<"#]);
}

#[test]
fn an_unexpected_error_fails_a_test_and_is_shown_as_text() {
    let text = format!("{STEPS}[[turn]]\nrows = '{{\"op\": \"fail\", \"name\": \"\\u001b[2J\"}}'");
    let shown = test(&text, "", 1).stdout;
    assert!(shown.contains("refused") && !shown.contains('\u{1b}'), "{shown}");
    let report = &test(&text, "--json", 1).rows()[0];
    assert_eq!((&report["passed"], &report["line"]), (&json!(false), &json!(8)));
}

#[test]
fn a_faulty_test_file_is_refused_at_its_line() {
    for (text, words) in [
        (STEPS.to_owned(), &["at least one `[[turn]]`"][..]),
        (format!("{ADDS}{STEPS}"), &["toml:1", "steps first"]),
        (format!("{STEPS}[[turn]]\nrow = ''"), &["toml:9", "unknown field `row`"]),
        (format!("{STEPS}[[turn]]\nexpect = ''"), &["toml:8", "a turn needs"]),
        (format!("{STEPS}[[turn]]\nwatermark = 'noon'"), &["toml:8", "`watermark` must be a time"]),
        (format!("{STEPS}[[turn]]\nfrom = 'others'\nrows = ''"), &["toml:8", "`from` must name"]),
        (format!("{STEPS}{}", ADDS.replace("2}", "\"two\"}")), &["toml:8", "`rows`", "line 2", "amount"]),
        (format!("{STEPS}{ADDS}expect = '{{\"reslt\": 1}}'"), &["toml:8", "no column \"reslt\""]),
        (format!("{STEPS}{ADDS}expect = '[1]'"), &["toml:8", "not a JSON object"]),
        (format!("{}{ADDS}", STEPS.replace("[\"account\"]", "[\"acount\"]")), &["toml:5", "acount"]),
        (format!("{}{ADDS}", STEPS.replace("[operator.", "[source.")), &["exactly one"]),
    ] {
        test(&text, "", 2).says(words);
    }
    Folder::new().call("test", 2).says(&["NAME.test.toml"]);
}
