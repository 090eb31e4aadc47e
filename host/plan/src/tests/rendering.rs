//! `INSTA_UPDATE=always` rewrites the golden files.

use super::*;

fn everything() -> Plan {
    let more = r#"
[window.hourly]
input = "op.over"
key-by = ["carrier"]
hop = { size = "3h", slide = "1h" }
allowed-lateness = "10m"
aggregate = { rows = "count", worst = "max(n)" }

[sink.table]
input = "hourly"
type = "file"
path = "table"
format = "debezium-json"
partition-by = ["carrier"]
parallelism = 2
rate = 100
"#;
    let config = "operator.op.config={keeps='key',makes=['n'],sides=['over'],states=['value','broadcast'],reads=[['delay'],['limit']]}";
    planned(&(joined() + more), &[config, "source.rules.reload=5s"])
}

#[test]
fn renderings_match_their_golden_files() {
    let plan = everything();
    insta::assert_snapshot!("text", render(&plan, PlanFormat::Text));
    insta::assert_snapshot!("dot", render(&plan, PlanFormat::Dot));
    insta::assert_snapshot!("mermaid", render(&plan, PlanFormat::Mermaid));
}

#[test]
fn an_unaligned_job_shows_which_edges_a_barrier_can_overtake() {
    let marks = |job: &str, assignment: &str| {
        let shown = render(&planned(job, &["checkpoints.mode=unaligned", assignment]), PlanFormat::Text);
        let edges = shown.lines().filter(|line| line.contains(" channel"));
        edges.map(|line| line.rsplit(' ').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(marks(&windowed(), "sink.out.chain=false"), ["unaligned", "aligned"]);
    assert_eq!(marks(&copy(), "sink.out.parallelism=7"), ["unaligned"]);
    // The broadcast input keeps the keyed one aligned.
    assert_eq!(marks(&joined(), "operator.op.config={keeps='key',makes=['n']}"), ["aligned", "aligned"]);
}

fn logical_from_json(plan: &Plan) -> serde_json::Value {
    let json: serde_json::Value = serde_json::from_str(&render(plan, PlanFormat::Json)).unwrap();
    json["logical"].clone()
}

#[test]
fn the_logical_plan_is_shown_whole_and_ignores_how_the_job_is_run() {
    assert_eq!(logical_from_json(&everything()), serde_json::to_value(everything().logical).unwrap());
    let tuned =
        ["parallelism=9", "workers=1", "sink.out.parallelism=2", "sink.out.rate=1", "window.hourly.chain=false"];
    assert_eq!(planned(&windowed(), &tuned).logical, planned(&windowed(), &[]).logical);
}

#[test]
fn users_text_stays_text_in_every_rendering() {
    let plan = planned(&copy(), &[r#"source.flights.columns."\"]<b>&\\N\n\u001b\u009b\u202e"=bool"#]);
    for (format, expected) in [
        (PlanFormat::Text, r#""]<b>&\N\n\u{1b}\u{9b}\u{202e} bool"#),
        (PlanFormat::Json, r#"\"]<b>&\\N\n\u001b\u009b\u202e"#),
        (PlanFormat::Dot, r#"\"]<b>&amp;\\N\\n\\u{1b}"#),
        (PlanFormat::Mermaid, "#34;#93;#60;b#62;#38;#92;N#92;n#92;u"),
    ] {
        let shown = render(&plan, format);
        assert!(shown.contains(expected) && printable(&shown) == shown, "{shown}");
    }
    assert_eq!(logical_from_json(&plan), serde_json::to_value(&plan.logical).unwrap());
}
