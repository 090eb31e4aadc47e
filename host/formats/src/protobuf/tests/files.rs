//! Finding and compiling `.proto` files.

use super::super::ProtoConfig;
use super::*;

/// The message that `shop/v1/order.proto` gives among these files, and its columns.
fn load(files: &[(&str, &str)], message: Option<&str>) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let (proto, message) = (Some(ORDER.into()), message.map(str::to_owned));
    let config = ProtoConfig { proto, message, proto_path: vec!["vendor".into()], ..ProtoConfig::default() };
    let protos = config.load(folder.path()).map_err(|fault| fault.message)?;
    let (name, columns) = protos.columns().map_err(|fault| fault.message)?;
    Ok(columns.iter().fold(name.to_owned(), |text, it| format!("{text}, {}: {}", it.name, it.column_type)))
}

const ORDER: &str = "shop/v1/order.proto";

#[test]
fn imports_are_found_above_the_file_and_on_the_path() {
    let order = "\u{feff}syntax = 'proto3';\r\npackage shop; import 'shop/v1/item.proto'; import 'geo.proto';
        message Order { repeated Item items = 1; Place place = 2; Order parent = 3; uint64 id = 4; message Key { bool b = 1; } }";
    let files = [
        (ORDER, order),
        ("shop/v1/item.proto", "// Items.\rpackage shop; message Item { optional string sku = 1; } message Key {}"),
        (
            "vendor/geo.proto",
            "import 'google/type/latlng.proto'; message Place { optional google.type.LatLng at = 1; }",
        ),
    ];
    let columns = "items: list<struct<sku: string>>, place: struct<at: struct<latitude: float64, longitude: float64>>";
    assert_eq!(load(&files, None), Ok(format!("shop.Order, {columns}, parent: json, id: decimal(20,0)")));
    assert_eq!(load(&files, Some("Item")), Ok("shop.Item, sku: string".into()));
    assert_eq!(load(&files, Some("Order.Key")), Ok("shop.Order.Key, b: bool".into()));
    assert_says(&load(&files, Some("Key")), "several messages \"Key\"");
    assert_says(&load(&files, Some("shop.Ordr")), "the nearest is \"shop.Order\"");
    assert_says(&load(&files[..2], None), "geo.proto");
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let option = "import 'google/protobuf/descriptor.proto'; message M { optional M m = 1; }
        extend google.protobuf.FileOptions { optional M m = 5000; }";
    for (text, words) in [
        ("message A {}\nmessage B { optional C c = 1; }".into(), "order.proto:2:"),
        ("message A {} message B {}".into(), "`message` must name one"),
        (String::new(), "declares no message"),
        ("import 'order.proto';".into(), "cycle"),
        ("import '../v1/order.proto';".into(), "import"),
        (" ".repeat(5 << 20), "4 MiB"),
        (
            format!("{option} option (m) = {}{};", "{ m ".repeat(50_000) + "{}", "}".repeat(50_000)),
            "nested more than 64",
        ),
        (format!("{option} option (m){} = {{}};", ".m".repeat(50_000)), "nested more than 64"),
    ] {
        assert_says(&load(&[(ORDER, &text)], None), words);
    }
    assert_says(&load(&[], None), "cannot read it");
    let brackets = "{[<.".repeat(100);
    let text =
        format!("// {brackets}\n/* {brackets} */ message M {{ optional string s = 1 [default = '\\'{brackets}']; }}");
    assert_eq!(load(&[(ORDER, &text)], None), Ok("M, s: string".into()));
}

#[test]
fn every_built_in_file_compiles() {
    let names = include_str!("../built-in.txt").lines().filter_map(|line| line.strip_prefix("file "));
    let imports: String = names.map(|name| format!("import '{name}';")).collect();
    let text = format!("{imports} message M {{ optional google.type.Money money = 1; }}");
    assert_eq!(
        load(&[(ORDER, &text)], None),
        Ok("M, money: struct<currency_code: string, units: int64, nanos: int64>".into())
    );
}

/// A registry spells a schema so if it was sent as a descriptor.
#[test]
fn a_map_may_be_spelled_as_its_entries() {
    let text = "syntax = 'proto3'; message M { repeated AEntry a = 1; message AEntry { option map_entry = true; string key = 1; int32 value = 2; } }";
    let rows =
        decode(&Protos::of_text(text).unwrap(), &columns(&["a: json"]), &[b"\x0a\x05\x0a\x01k\x10\x02"]).unwrap().1;
    assert_eq!(rows, [Ok(serde_json::json!({"a": {"k": 2}}))]);
}

#[test]
fn messages_that_each_hold_the_next_twice_become_json_soon() {
    let text: String =
        (0..40).map(|n| format!("message M{n} {{ optional M{0} a = 1; optional M{0} b = 2; }}", n + 1)).collect();
    let columns = load(&[(ORDER, &format!("{text} message M40 {{}}"))], Some("M0")).unwrap();
    assert!(columns.contains("json") && columns.len() < 200_000);
}
