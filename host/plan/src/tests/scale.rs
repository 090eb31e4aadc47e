use super::*;

fn pipeline(source: &str, operators: usize) -> String {
    let mut text = format!("parallelism = 500\nmax-parallelism = 1000\n{}", source.replace("flights]", "s0]"));
    // Last first, so that the file's order is no help.
    for index in (1..=operators).rev() {
        text += &format!("[operator.s{index}]\ninput = 's{}'\nmodule = 'm'\n", index - 1);
    }
    text + &format!("[sink.out]\ninput = 's{operators}'\ntype = 'discard'\n")
}

#[test]
fn the_longest_job_is_planned_in_chains_of_bounded_depth() {
    let plan = planned(&pipeline(FLIGHTS, 1998), &[]);
    assert_eq!(plan.physical.chains.iter().map(|chain| chain.steps.len()).max(), Some(64));
    assert!(render(&plan, PlanFormat::Text).contains("16000 tasks"));
}

#[test]
fn a_job_past_a_limit_is_refused() {
    let wide = |columns: usize| {
        let columns: String = (0..columns).map(|index| format!("columns.c{index} = 'bool'\n")).collect();
        format!("[source.flights]\ntype = 'file'\npath = 'x'\n{columns}")
    };
    assert_refused(&pipeline(FLIGHTS, 1999), &[], "at most 2000 steps");
    assert_refused(&pipeline(&wide(4097), 1), &[], "1 to 4096 entries");
    assert_refused(&pipeline(&wide(4096), 1), &["operator.s1.config.makes=['x']"], "limit of 4096 columns");
    assert_refused(&pipeline(&wide(4096), 300), &[], "columns in all");
    assert_refused(&"#".repeat(MAX_JOB_BYTES + 1), &[], "at most 4MiB");
}

#[test]
fn no_nesting_overflows_the_stack() {
    let dotted = ["a"; 79].join(".");
    let deepest = format!("{}1{}", format!("{{ {dotted} = ").repeat(79), "}".repeat(79));
    assert_refused(&format!("a = {deepest}"), &[], "nested at most");
    assert_refused(&format!("a = {deepest}\na = {deepest}"), &[], "job.toml:");
    assert_refused("", &[&format!("a={deepest}")], "nested at most");
    assert_refused("", &[&format!("{dotted}=1")], "nested at most");
    assert_refused(&format!("a = {}", "[".repeat(100_000)), &[], "job.toml:1:");
    assert_refused(&format!("{} = 1", ["a"; 100_000].join(".")), &[], "job.toml");
}

#[test]
fn no_cut_of_a_job_file_panics() {
    let text = joined().replace("rules.csv", "règles-${DATA}.csv");
    let cuts = text.char_indices().map(|(cut, _)| attempt(&text[..cut], &[]).map_err(|errors| errors.to_string()));
    assert_eq!(cuts.filter(Result::is_ok).count(), 1, "only the final newline is spare");
}
