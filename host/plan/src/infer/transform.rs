//! Checks a transform against its input, and works out its output.

use wasmill_api::config::{Checked, Name, Place};
use wasmill_api::{Changes, error_schema, quoted};

use super::input::Arrival;
use super::stream::{Stream, positions};
use super::{Graph, Inferred};
use crate::job::{Declared, DeclaredTransform};
use crate::{
    Describe, Edge, Input, InputDescription, Manifest, Mistake, ModuleCall, Origin, OutputManifest, Port, Signature,
    StepKind, Transform,
};

pub(super) fn infer(
    step: &Declared,
    declared: &DeclaredTransform,
    arrival: Arrival,
    modules: &dyn Describe,
) -> Checked<Inferred> {
    let (call, main) = bind(step, declared, &arrival.stream, modules)?;
    let input = Input { keyed: false, key: Vec::new(), ..arrival.into_input() };
    Ok(Inferred { kind: StepKind::Transform(call), inputs: vec![input], outputs: vec![(Port::Main, main)] })
}

/// The call, and the stream that it gives.
fn bind(
    step: &Declared,
    declared: &DeclaredTransform,
    input: &Stream,
    modules: &dyn Describe,
) -> Checked<(ModuleCall, Stream)> {
    let of_step = |place: Place, message: &str| place.flaw(format!("step {}: {message}", step.name));
    let module = declared.module.spec.clone();
    let transform = Transform::of(&module).map_err(|message| of_step(Place::Job, &message))?;
    let Signature { reads, makes, unsteady_call } = modules.check(&transform, &input.schema).map_err(|mistake| {
        let Mistake { part, offset, message, hint } = mistake;
        let place = declared.places.iter().find(|(known, _)| *known == part).map_or(Place::Job, |(_, place)| *place);
        let gap = input.gaps.iter().find(|gap| message.contains(&quoted(&gap.column)));
        let flaw = of_step(place.within(offset), &message);
        gap.map(|gap| gap.explain()).or(hint).map_or(flaw.clone(), |hint| flaw.hint(hint))
    })?;
    let changelog = input.changes != Changes::InsertOnly;
    if let Some(function) = unsteady_call.filter(|_| changelog) {
        let message =
            format!("{} would give a retraction another value than the row that it retracts", quoted(&function));
        return Err(of_step(step.name.place, &message).hint("call it where the rows are only inserts"));
    }
    let mut main = input.clone();
    main.add_made(&makes);
    if transform.unnest.is_some() {
        main.primary_key.clear();
    }
    let positions = positions(&input.schema);
    let manifest = Manifest {
        reads: vec![reads.iter().map(|field| field.name.clone()).collect()],
        outputs: vec![OutputManifest { fields: makes, ..OutputManifest::default() }],
        takes_retractions: true,
        ..Manifest::default()
    };
    let columns = reads.iter().map(|field| positions[&*field.name]).collect();
    let (name, key, timed) = ("input".to_owned(), Vec::new(), input.timed);
    let inputs = vec![InputDescription { name, fields: reads, key, timed, changelog, broadcast: false }];
    Ok((ModuleCall { module, inputs, manifest, reads: vec![columns] }, main))
}

impl Graph<'_> {
    /// Puts a transform before `step`, which adds a column for each of `expressions`, named by its text.
    /// The columns that arrived keep their indices.
    pub(super) fn compute<'a>(
        &mut self,
        step: &Declared,
        arrival: Arrival<'a>,
        expressions: &[Name],
        modules: &dyn Describe,
    ) -> Checked<Arrival<'a>> {
        let mut columns: Vec<(String, Name)> = Vec::new();
        for expression in expressions {
            if !columns.iter().any(|(text, _)| *text == expression.text) {
                columns.push((expression.text.clone(), expression.clone()));
            }
        }
        if columns.is_empty() {
            return Ok(arrival);
        }
        let (declared, key, changelog) = (arrival.declared, arrival.key.clone(), arrival.changelog);
        let mut inferred = infer(step, &DeclaredTransform::new(&step.name, None, columns, None), arrival, modules)?;
        let origins = (0..inferred.outputs[0].1.schema.len()).map(Origin::Input).collect();
        let stream = Stream { origins, ..inferred.outputs[0].1.clone() };
        self.spend(&stream, step)?;
        inferred.outputs.push((Port::Errors, Stream::made(error_schema())));
        let from = self.push_helper(step, "arguments", inferred);
        let edges = vec![Edge { from, port: Port::Main, columns: (0..stream.schema.len()).collect() }];
        Ok(Arrival { declared, stream, key, edges, changelog })
    }
}
