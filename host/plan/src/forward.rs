//! Routes a forward edge whose two ends differ in parallelism.

use wasmill_api::config::{Checked, Flaw};
use wasmill_api::{Changes, quoted};

use crate::infer::Draft;
use crate::job::{DeclaredEdge, ForwardMismatch};
use crate::{Input, Output, Route, StepId};

pub(crate) struct UnevenEdge<'a> {
    pub declared: &'a DeclaredEdge,
    pub output: &'a Output,
    pub input: &'a Input,
    pub consumer: &'a str,
    pub producers: usize,
    pub consumers: usize,
    /// The consumer or a step after it, whose module declares that order matters.
    pub order_keeper: Option<&'a str>,
}

impl UnevenEdge<'_> {
    /// The route, and why.
    pub fn route(&self, job_mode: ForwardMismatch, warnings: &mut Vec<Flaw>) -> Checked<(Route, String)> {
        let Self { declared: DeclaredEdge { from, exchange, forward_mismatch, .. }, producers, consumers, .. } = *self;
        let ends = format!("{from} has parallelism {producers} and {} has {consumers}", quoted(self.consumer));
        let mode = forward_mismatch.unwrap_or(job_mode);
        let (route, reason) = match mode {
            ForwardMismatch::Auto => self.choose(),
            ForwardMismatch::Rebalance => (Route::Rebalance, "`forward-mismatch` is `rebalance`".into()),
            ForwardMismatch::KeepForward => (Route::Forward, "`forward-mismatch` is `keep-forward`".into()),
            ForwardMismatch::Fail => {
                let flaw = from.place.flaw(format!("{ends}; the edge is forward, and `forward-mismatch` is `fail`"));
                return Err(flaw.hint("make them equal, give the input an `exchange`, or choose another mode"));
            }
        };
        let effect = match route {
            Route::Forward if consumers > producers => {
                Some(format!("the edge stays forward and {} of its subtasks get no rows by it", consumers - producers))
            }
            Route::Rebalance if self.output.changes != Changes::InsertOnly => {
                Some("the order of a row's changes may change, which corrupts a table".into())
            }
            // Where the user asked for nothing and nothing depends on order, there is nothing to say.
            Route::Rebalance if mode != ForwardMismatch::Auto || exchange.is_some() => {
                Some("the edge is rebalanced and the order of rows may change".into())
            }
            _ => None,
        };
        warnings.extend(effect.map(|effect| from.place.flaw(format!("{ends}; {reason}, so {effect}"))));
        Ok((route, reason))
    }

    fn choose(&self) -> (Route, String) {
        match (self.output.changes, self.order_keeper, self.primary_key_columns()) {
            (Changes::InsertOnly, None, _) => {
                (Route::Rebalance, "the rows are inserts and no later step declares that order matters".into())
            }
            (Changes::InsertOnly, Some(keeper), _) => (Route::Forward, format!("order matters to {}", quoted(keeper))),
            (_, _, Some(key)) => (Route::Hash(key), "a changelog must stay in order for each primary key".into()),
            (_, _, None) => (Route::Forward, "a changelog without a primary key must stay in order".into()),
        }
    }

    /// The producer's primary key, if it has one and all of it reaches the input.
    fn primary_key_columns(&self) -> Option<Vec<usize>> {
        let position = |name: &String| self.input.schema.iter().position(|field| field.name == *name);
        self.output.primary_key.iter().map(position).collect::<Option<Vec<_>>>().filter(|columns| !columns.is_empty())
    }
}

/// For each step, itself or a later one that its rows reach, whose module declares that order matters.
pub(crate) fn order_keepers(drafts: &[Draft]) -> Vec<Option<StepId>> {
    let mut keepers = vec![None; drafts.len()];
    for (id, Draft { step, .. }) in drafts.iter().enumerate().rev() {
        if step.module_call().is_some_and(|call| call.manifest.order_matters) {
            keepers[id] = Some(id);
        }
        for edge in step.inputs.iter().flat_map(|input| &input.edges) {
            keepers[edge.from] = keepers[id].or(keepers[edge.from]);
        }
    }
    keepers
}
