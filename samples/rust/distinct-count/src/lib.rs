//! A window aggregate: `distinct`, the exact number of different values of the string `column`. Skips nulls.

use std::collections::BTreeSet;

use wasmill_sdk::prelude::*;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct DistinctCount {
    column: String,
}

#[derive(Row)]
struct Item<'a> {
    value: Option<&'a str>,
}

#[derive(Row)]
struct Counted {
    distinct: i64,
}

impl Aggregate for DistinctCount {
    type In<'a> = Item<'a>;
    type Out<'a> = Counted;
    type Accumulator = BTreeSet<String>;

    fn new(setup: &mut Setup) -> Result<Self> {
        let aggregate: Self = setup.config()?;
        setup.bind("value", &aggregate.column);
        Ok(aggregate)
    }

    fn add(&self, seen: &mut BTreeSet<String>, row: Item) -> Result {
        if let Some(value) = row.value.filter(|&value| !seen.contains(value)) {
            seen.insert(value.to_owned());
        }
        Ok(())
    }

    fn merge(&self, seen: &mut BTreeSet<String>, mut other: BTreeSet<String>) -> Result {
        seen.append(&mut other);
        Ok(())
    }

    fn finish(&self, seen: &BTreeSet<String>) -> Result<Counted> {
        Ok(Counted { distinct: seen.len() as i64 })
    }
}

export!(DistinctCount, aggregate);

#[cfg(test)]
mod tests {
    use wasmill_sdk::testing::aggregate;

    use super::*;

    #[test]
    fn counts_a_value_once_across_panes_and_skips_nulls() -> Result {
        let first = [Some("UA"), Some("AA"), Some("UA"), None].map(|value| Item { value });
        let second = [Some("AA"), Some("")].map(|value| Item { value });
        let window = aggregate::<DistinctCount, _>(r#"{"column": "value"}"#, &[&first, &second])?;
        assert_eq!(window.rows::<Counted>()[0].distinct, 3);
        Ok(())
    }
}
