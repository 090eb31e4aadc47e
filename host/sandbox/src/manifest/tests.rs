use super::*;

const OPERATOR: Identity<'_> =
    Identity { sha256: "abc", role: Role::Operator, exports_timers: true, exports_migrate: true };

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.into()).collect()
}

fn valid() -> setup::Manifest {
    let output = |name: &str| setup::Output {
        name: name.into(),
        fields: vec![types::Field { name: "total".into(), type_: "decimal(9,2)".into() }],
        keeps: "key".into(),
        primary_key: names(&["total"]),
        traits: names(&["insert-only"]),
    };
    let state = setup::State {
        name: "seen".into(),
        kind: "map".into(),
        version: 1,
        reads_versions: vec![7],
        migrates_versions: vec![0],
        ttl_micros: Some(5),
        traits: names(&["event-time-ttl", "layout:struct<n: int64>", "key-layout:string", "layout-0:int32"]),
    };
    setup::Manifest {
        reads: vec![names(&["n"])],
        outputs: vec![output("errors"), output("alerts")],
        states: vec![state],
        traits: names(&["sets-timers", "order-matters"]),
    }
}

#[test]
fn a_valid_manifest_is_read_in_full() {
    let manifest = read(valid(), &OPERATOR, 1).unwrap();
    assert_eq!([manifest.sets_timers, manifest.order_matters, manifest.takes_retractions], [true, true, false]);
    assert_eq!([&manifest.outputs[0].name, &manifest.outputs[1].name], ["", "alerts"]);
    assert_eq!((manifest.outputs[1].keeps, manifest.outputs[1].changes), (Keeps::Key, OutputChanges::InsertOnly));
    assert_eq!(manifest.states[0].kind, StateKind::Map);
    assert_eq!([0, 1, 2, 7].map(|version| manifest.states[0].accepts(version)), [true, true, false, true]);
    assert_eq!(manifest.states[0].ttl, Some(Ttl { micros: 5, domain: TimeDomain::Event }));
    let StateManifest { layout, migrates_layouts, .. } = &manifest.states[0];
    let layouts = [layout.value.as_ref(), layout.key.as_ref(), migrates_layouts.get(&0)];
    assert_eq!(layouts.map(|layout| layout.unwrap().to_string()), ["struct<n: int64>", "string", "int32"]);
}

#[test]
fn each_fault_of_shape_is_named() {
    type Spoil = fn(&mut setup::Manifest);
    let cases: [(Spoil, &str); 31] = [
        (|raw| raw.traits.push("flies".into()), "unknown trait \"flies\""),
        (|raw| raw.reads.clear(), "for 0 inputs, but the step has 1"),
        (|raw| raw.reads[0].push("n".into()), "read column \"n\" is there twice"),
        (|raw| raw.outputs.clear(), "declares 0 outputs"),
        (|raw| raw.outputs.resize(65, raw.outputs[1].clone()), "declares 65 outputs"),
        (|raw| raw.outputs.push(raw.outputs[1].clone()), "output \"alerts\" is there twice"),
        (|raw| raw.outputs[1].name = "late".into(), "is not `errors` or `late`"),
        (|raw| raw.outputs[1].name = "a.b".into(), "only letters"),
        (|raw| raw.outputs[1].name.clear(), "1 to 255 bytes"),
        (|raw| raw.outputs[0].fields[0].name = "a\x1b".into(), "no control character"),
        (|raw| raw.outputs[0].fields[0].type_ = "int32".into(), "the main output: column \"total\": unknown type"),
        (|raw| raw.outputs[0].fields[0].type_ = "list<".repeat(17) + "date" + &">".repeat(17), "at most 16 deep"),
        (|raw| raw.outputs[0].fields[0].type_ = "list<".repeat(60_000), "take 300000 bytes, and the limit is 262144"),
        (|raw| raw.outputs[0].fields[0].type_ = r#"list<struct<"\u009b": bool>>"#.into(), "no control character"),
        (|raw| raw.outputs[0].primary_key.push("total".into()), "primary-key column \"total\" is there twice"),
        (|raw| raw.outputs[0].keeps = "all".into(), "keeps \"all\""),
        (|raw| raw.outputs[1].keeps = "row".into(), "cannot keep `row`"),
        (|raw| raw.outputs[0].traits.push("changelog".into()), "cannot be both"),
        (|raw| raw.states.resize(65, raw.states[0].clone()), "65 states"),
        (|raw| raw.states.push(raw.states[0].clone()), "state \"seen\" is there twice"),
        (|raw| raw.states[0].kind = "list".into(), "its kind is \"list\""),
        (|raw| raw.states[0].reads_versions = (0..65).collect(), "more than 64 other versions"),
        (|raw| raw.states[0].migrates_versions = (8..73).collect(), "migrates more than 64 versions"),
        (|raw| raw.states[0].migrates_versions.push(1), "migrates version 1, which it also writes or reads"),
        (|raw| raw.states[0].migrates_versions.push(7), "migrates version 7, which it also writes or reads"),
        (|raw| raw.states[0].ttl_micros = Some(0), "must be above zero"),
        (|raw| raw.states[0].ttl_micros = None, "but no time to live"),
        (|raw| raw.states[0].traits[1] = "layout:int".into(), "state \"seen\": its `layout`: unknown type \"int\""),
        (|raw| raw.states[0].traits.push("layout:bool".into()), "its `layout` is there twice"),
        (|raw| raw.states[0].traits.push("layout-7:bool".into()), "unknown trait \"layout-7:bool\""),
        (|raw| raw.states[0].kind = "value".into(), "unknown trait \"key-layout:string\""),
    ];
    for (spoil, words) in cases {
        let mut raw = valid();
        spoil(&mut raw);
        let error = read(raw, &OPERATOR, 1).unwrap_err();
        assert!(error.contains(words), "{words:?} is not in {error:?}");
    }
}

#[test]
fn a_manifest_must_fit_what_the_module_exports() {
    let error = |module| read(valid(), &module, 1).unwrap_err();
    assert!(error(Identity { exports_timers: false, ..OPERATOR }).contains("does not export the interface `timers`"));
    assert!(error(Identity { exports_migrate: false, ..OPERATOR }).contains("does not export the interface `migrate`"));
    assert!(error(Identity { role: Role::Aggregate, ..OPERATOR }).contains("an aggregate has one output"));
}

#[test]
fn several_inputs_may_keep_the_row() {
    let mut raw = setup::Manifest { reads: vec![Vec::new(); 2], traits: Vec::new(), ..valid() };
    raw.outputs[0].keeps = "row".into();
    assert_eq!(read(raw, &OPERATOR, 2).unwrap().outputs[0].keeps, Keeps::Row);
}
