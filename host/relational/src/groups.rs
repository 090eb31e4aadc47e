//! `regexp_match`. DataFusion's leaves out a group that took no part, so that later ones move, and compiles for each batch.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use datafusion_common::{Result, plan_datafusion_err, plan_err};
use datafusion_expr::Expr;
use regex::Regex;

use crate::functions::on_column;
use crate::types::text_of;

pub(crate) fn regexp_match(arguments: &[Expr]) -> Result<Expr> {
    let constants: Option<Vec<&str>> = arguments.iter().skip(1).map(text_of).collect();
    let pattern = match constants.as_deref() {
        Some([pattern] | [pattern, ""]) => (*pattern).to_owned(),
        Some([pattern, flags]) => format!("(?{flags}){pattern}"),
        _ => return plan_err!("`regexp_match` takes text, a constant pattern and perhaps constant flags"),
    };
    let regex = Regex::new(&pattern).map_err(|error| {
        plan_datafusion_err!("`regexp_match`: {}", error.to_string().lines().last().unwrap_or_default())
    })?;
    let groups = move |column: &ArrayRef| -> Result<ArrayRef> {
        let (mut lists, mut found) = (ListBuilder::new(StringBuilder::new()), regex.capture_locations());
        for text in column.as_string::<i32>() {
            let matched = text.filter(|text| regex.captures_read(&mut found, text).is_some());
            // Without groups it gives the whole match.
            let groups =
                matched.iter().flat_map(|text| (usize::from(found.len() > 1)..found.len()).map(move |it| (text, it)));
            groups.for_each(|(text, group)| {
                lists.values().append_option(found.get(group).map(|(start, end)| &text[start..end]))
            });
            lists.append(matched.is_some());
        }
        Ok(Arc::new(lists.finish()))
    };
    let name = format!("groups of {pattern}");
    Ok(on_column(&name, DataType::Utf8, DataType::new_list(DataType::Utf8, true), groups)
        .call(vec![arguments[0].clone()]))
}
