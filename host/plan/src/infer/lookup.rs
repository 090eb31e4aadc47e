//! Checks a lookup against its input, and works out its output.

use wasmill_api::config::{Checked, Name};
use wasmill_api::{Changes, Field, quoted};

use super::input::Arrival;
use super::reconcile::is_in_order;
use super::stream::{Stream, positions};
use super::{Graph, Inferred};
use crate::job::{Declared, DeclaredLookupStep};
use crate::{LookupSpec, Port, StepKind};

pub(super) fn infer(
    step: &Declared,
    declared: &DeclaredLookupStep,
    arrival: Arrival,
    graph: &Graph,
) -> Checked<Inferred> {
    let stream = &arrival.stream;
    if arrival.declared.broadcast {
        let flaw = arrival.declared.edges[0].from.place.flaw("a lookup takes no broadcast input");
        return Err(flaw.hint("broadcast its output instead, so that each row is looked up once"));
    }
    let connector = declared.connector.bind(&|name| Ok(stream.schema[stream.find(name)?].clone()))?;
    let (positions, columns) = (positions(&stream.schema), connector.columns());
    let keys = Vec::from_iter(connector.keys().iter().map(|field| positions[&*field.name]));
    let mut main = stream.clone();
    main.add_made(&columns.iter().map(|it| added(step, declared, stream, it)).collect::<Checked<Vec<_>>>()?);

    // Where a key's changes may cross, only the whole row says which version a retraction takes back.
    let primary_key = Vec::from_iter(stream.primary_key.iter().map(|name| positions[&**name]));
    let is_ordered = !primary_key.is_empty() && matches!(&arrival.edges[..], [only] if is_in_order(only, graph));
    let identity = (stream.changes != Changes::InsertOnly)
        .then(|| if is_ordered { primary_key.clone() } else { (0..stream.schema.len()).collect() });
    let plain_keys = Vec::from_iter(keys.iter().copied().filter(|&it| !stream.schema[it].column_type.is_nested()));
    let mut input = arrival.into_input();
    if identity.is_some() && !input.keyed {
        (input.keyed, input.key) = (true, if primary_key.is_empty() { plain_keys } else { primary_key });
    }
    let concurrency = declared.concurrency.unwrap_or(connector.concurrency());
    let DeclaredLookupStep { timeout, cache, cache_bytes, .. } = *declared;
    let spec = LookupSpec { connector, keys, columns, identity, concurrency, timeout, cache, cache_bytes };
    Ok(Inferred { kind: StepKind::Lookup(spec), inputs: vec![input], outputs: vec![(Port::Main, main)] })
}

/// One of the connector's columns, as the output has it.
fn added(step: &Declared, declared: &DeclaredLookupStep, input: &Stream, column: &Field) -> Checked<Field> {
    let name = format!("{}{}", declared.prefix.as_ref().map_or("", |prefix| &prefix.text), column.name);
    if input.names().all(|taken| taken != name) && input.gap(&name).is_none() {
        return Ok(Field::new(name, column.column_type));
    }
    let Name { text, place } = &step.name;
    let flaw = place.flaw(format!("{} would add a column {}, which its input has", step.name, quoted(&name)));
    Err(flaw.hint(match declared.prefix {
        Some(_) => "choose another `prefix`".to_owned(),
        None => format!("rename what it adds with `prefix = \"{text}_\"`, or leave that out of `columns`"),
    }))
}
