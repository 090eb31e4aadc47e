//! Ranks each key's `n` rows with the greatest int64 `column`, naming each by its string column `label`.
//!
//! The output is a changelog of `rank`, the label and the column, whose primary key is the key and
//! `rank`. Of equal rows the earlier ranks higher. A null in `column` does not rank.

use wasmill_sdk::prelude::*;

/// The whole ranking travels with each batch that has its key.
const MAX_RANKS: usize = 1000;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct TopN {
    column: String,
    label: String,
    n: usize,
}

#[derive(Row)]
struct Candidate<'a> {
    score: Option<i64>,
    label: Option<&'a str>,
}

#[derive(Row)]
struct Ranked<'a> {
    rank: i64,
    label: Option<&'a str>,
    score: i64,
}

#[derive(State)]
struct Entry {
    score: i64,
    label: Option<String>,
}

impl Entry {
    fn at(&self, index: usize) -> Ranked<'_> {
        Ranked { rank: index as i64 + 1, label: self.label.as_deref(), score: self.score }
    }
}

impl Operator for TopN {
    type In<'a> = Candidate<'a>;
    type Out<'a> = Ranked<'a>;
    type State = Vec<Entry>;

    fn new(setup: &mut Setup) -> Result<Self> {
        let top: Self = setup.config()?;
        if !(1..=MAX_RANKS).contains(&top.n) {
            return Err(format!("config key \"n\" must be from 1 to {MAX_RANKS}").into());
        }
        setup.bind("score", &top.column);
        setup.bind("label", &top.label);
        let primary_key = setup.inputs().take(1).flat_map(|input| input.key()).chain(["rank"]);
        let output = OutputOptions::new().keeps(Keeps::Key).changelog().primary_key(primary_key);
        setup.output(output.rename("score", &top.column).rename("label", &top.label));
        setup.order_matters();
        Ok(top)
    }

    fn process(&mut self, row: Candidate, ranking: &mut Vec<Entry>, cx: &mut Context<Self>) -> Result {
        let Some(score) = row.score else { return Ok(()) };
        let place = ranking.partition_point(|entry| entry.score >= score);
        if place >= self.n {
            return Ok(());
        }
        ranking.insert(place, Entry { score, label: row.label.map(str::to_owned) });
        // Each entry from `place` on has moved down, so a rank's old holder is the entry after it.
        for index in place..ranking.len().min(self.n) {
            if let Some(old) = ranking.get(index + 1) {
                cx.emit(old.at(index)).change(Change::UpdateBefore);
                cx.emit(ranking[index].at(index)).change(Change::UpdateAfter);
            } else {
                cx.emit(ranking[index].at(index));
            }
        }
        // If the job was resumed with a smaller `n`, the ranks past it are withdrawn.
        for (index, old) in ranking.iter().enumerate().skip(self.n + 1) {
            cx.emit(old.at(index - 1)).change(Change::Delete);
        }
        ranking.truncate(self.n);
        Ok(())
    }
}

export!(TopN);

#[cfg(test)]
mod tests;
