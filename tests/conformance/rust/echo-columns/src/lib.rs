//! Every column type, through the column API.

use wasmill_sdk::{
    Batch, Column, ColumnOperator, ColumnType, Columns, Decimal, Field, Json, Result, Setup, Span, Timestamp, export,
};

type Amount = Decimal<38, 4>;

struct Echo([Column; 8]);

fn kept<'a, F: Field<'a>>(batch: &Batch<'a>, column: Column, keeps: &[bool]) -> Result<Vec<F>> {
    Ok(batch.iter(column)?.zip(keeps).filter_map(|(value, keep)| keep.then_some(value)).collect())
}

fn map<T, U>(values: Vec<Option<T>>, change: impl Fn(T) -> U) -> impl Iterator<Item = Option<U>> {
    values.into_iter().map(move |value| value.map(&change))
}

impl ColumnOperator for Echo {
    type State = ();

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.give_column("b2", ColumnType::Bool);
        setup.give_column("i2", ColumnType::Int64);
        setup.give_column("f2", ColumnType::Float64);
        setup.give_column("d2", ColumnType::Decimal { precision: 38, scale: 4 });
        setup.give_column("t2", ColumnType::Timestamp);
        setup.give_column("s2", ColumnType::String);
        setup.give_column("chars", ColumnType::Int64);
        setup.give_column("y2", ColumnType::Bytes);
        setup.give_column("j2", ColumnType::Json);
        Ok(Self([
            setup.read_column::<Option<bool>>("b")?,
            setup.read_column::<Option<i64>>("i")?,
            setup.read_column::<Option<f64>>("f")?,
            setup.read_column::<Option<Amount>>("d")?,
            setup.read_column::<Option<Timestamp>>("t")?,
            setup.read_column::<Option<&str>>("s")?,
            setup.read_column::<Option<&[u8]>>("y")?,
            setup.read_column::<Option<Json<&str>>>("j")?,
        ]))
    }

    fn process(&mut self, batch: &Batch, _: &mut [()]) -> Result<Columns> {
        let [b, i, f, d, t, s, y, j] = self.0;
        let keeps: Vec<bool> = batch.iter::<Option<i64>>(i)?.map(|i| i != Some(0)).collect();
        let parents = (0..).zip(&keeps).filter_map(|(row, keep)| keep.then_some(row)).collect();
        Ok(Columns::for_parents(parents)
            .with(map(kept(batch, b, &keeps)?, |b: bool| !b))
            .with(map(kept(batch, i, &keeps)?, |i: i64| !i))
            .with(map(kept(batch, f, &keeps)?, |f: f64| -f))
            .with(map(kept(batch, d, &keeps)?, |d: Amount| -> Amount { Decimal(-d.0) }))
            .with(map(kept(batch, t, &keeps)?, |t: Timestamp| t + Span(1)))
            .with(map(kept(batch, s, &keeps)?, |s: &str| format!("{s}é")))
            .with(map(kept(batch, s, &keeps)?, |s: &str| s.chars().count() as i64))
            .with(map(kept(batch, y, &keeps)?, |y: &[u8]| y.iter().rev().copied().collect::<Vec<_>>()))
            .with(kept::<Option<Json<&str>>>(batch, j, &keeps)?))
    }
}

export!(Echo, columns);
