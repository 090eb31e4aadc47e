//! Compiles a transform's parts, and says which columns each expression reads.

use indexmap::IndexMap;
use wasmill_api::{ColumnType, Field, quoted, suggest};
use wasmill_plan::{Mistake, Part, Parts, Signature, Transform};

use crate::Slip;
use crate::expression::Expression;
use crate::parse::{NOW, parse};

/// DataFusion's planner recurses with large frames.
const STACK_BYTES: usize = 64 << 20;

/// Where an expression finds a column.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Slot {
    /// For the unnested column, its items.
    Input(usize),
    Made(usize),
    Now,
}

/// An expression within a transform.
pub(crate) struct Formula {
    /// What a row's error calls it.
    pub label: String,
    pub expression: Expression,
    /// For each of its fields.
    pub slots: Vec<Slot>,
}

pub(crate) struct Program {
    /// The type of each input column, or for the unnested one that of its items.
    pub inputs: IndexMap<String, ColumnType>,
    pub unnest: Option<usize>,
    pub columns: IndexMap<String, Formula>,
    pub condition: Option<Formula>,
    unsteady_call: Option<String>,
}

/// Checks a transform against the columns of its input.
pub fn check(transform: &Transform, input: &[Field]) -> Result<Signature, Mistake> {
    let program = Program::new(transform, input)?;
    let mut parts: Vec<Option<Parts>> = vec![None; input.len()];
    program.unnest.into_iter().for_each(|list| parts[list] = Some(Parts::NONE));
    for Formula { expression, slots, .. } in program.columns.values().chain(&program.condition) {
        for &slot in slots {
            if let Slot::Input(column) = slot {
                let read = expression.reads.get(&input[column].name).unwrap_or(&Parts::Whole);
                parts[column].get_or_insert(Parts::NONE).add(read);
            }
        }
    }
    let narrowed =
        |(field, parts): (&Field, Option<Parts>)| Some(Field::new(&field.name, parts?.narrow(field.column_type)));
    let items = program.given_items().map(|list| Field::new(&input[list].name, program.inputs[list]));
    let columns = program.columns.iter().map(|(name, formula)| Field::new(name, formula.expression.result));
    Ok(Signature {
        reads: input.iter().zip(parts).filter_map(narrowed).collect(),
        makes: items.into_iter().chain(columns).collect(),
        unsteady_call: program.unsteady_call.clone(),
    })
}

impl Program {
    pub fn new(transform: &Transform, input: &[Field]) -> Result<Self, Mistake> {
        let failed = |message: &str| mistake(Part::Condition, Slip::new(0, message));
        std::thread::scope(|threads| {
            let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
            let thread = builder.spawn_scoped(threads, || Self::compile(transform, input));
            let compiled = thread.map_err(|error| failed(&error.to_string()))?.join();
            compiled.map_err(|_| failed("the expressions cannot be compiled"))?
        })
    }

    /// The unnested column, unless an expression replaces it.
    pub fn given_items(&self) -> Option<usize> {
        self.unnest
            .filter(|&list| self.inputs.get_index(list).is_some_and(|(name, _)| !self.columns.contains_key(name)))
    }

    fn compile(transform: &Transform, input: &[Field]) -> Result<Self, Mistake> {
        let inputs = input.iter().map(|field| (field.name.clone(), field.column_type)).collect();
        let mut program = Self { inputs, unnest: None, columns: IndexMap::new(), condition: None, unsteady_call: None };
        if let Some(name) = &transform.unnest {
            program.unnest = Some(program.open_list(name).map_err(|slip| mistake(Part::Unnest, slip))?);
        }
        for (index, (name, text)) in transform.columns.iter().enumerate() {
            let label = if name == text { quoted(name) } else { format!("column {}", quoted(name)) };
            let formula = program.formula(label, text, false).map_err(|slip| mistake(Part::Column(index), slip))?;
            program.columns.insert(name.clone(), formula);
        }
        if let Some(text) = &transform.condition {
            let formula =
                program.formula("`where`".into(), text, true).and_then(|formula| match formula.expression.result {
                    ColumnType::Bool => Ok(formula),
                    other => Err(Slip::new(0, format!("`where` must be true or false, and this is {other}"))),
                });
            program.condition = Some(formula.map_err(|slip| mistake(Part::Condition, slip))?);
        }
        Ok(program)
    }

    fn open_list(&mut self, name: &str) -> Result<usize, Slip> {
        let Some((index, _, column_type)) = self.inputs.get_full_mut(name) else {
            let hint = suggest(name, "columns", self.inputs.keys().map(String::as_str));
            return Err(Slip::new(0, format!("unknown column {}", quoted(name))).hint(hint));
        };
        let ColumnType::List(item) = *column_type else {
            let slip = Slip::new(0, format!("`unnest` takes a list, but {} is {column_type}", quoted(name)));
            return Err(slip.hint("declare it as `list<TYPE>`, or make a list in an earlier transform"));
        };
        *column_type = *item;
        Ok(index)
    }

    /// A name that is both an input's and a made column's is the input's, as in SQL, but for the condition.
    fn formula(&mut self, label: String, text: &str, is_condition: bool) -> Result<Formula, Slip> {
        let find = |name: &str| {
            let input = self.inputs.get_full(name).map(|(index, _, found)| (Slot::Input(index), *found));
            let made = self.columns.get_full(name).map(|(index, _, made)| (Slot::Made(index), made.expression.result));
            let now = (name == NOW).then_some((Slot::Now, ColumnType::Timestamp));
            now.or(if is_condition { made.or(input) } else { input.or(made) })
        };
        let known = self.inputs.keys().chain(self.columns.keys()).map(String::as_str);
        let parsed = parse(text, &|name| find(name).is_some(), known)?;
        let found = parsed.columns.iter().filter_map(|name| find(name).map(|(slot, it)| (slot, Field::new(name, it))));
        let (slots, fields): (Vec<Slot>, Vec<Field>) = found.unzip();
        self.unsteady_call = self.unsteady_call.take().or(parsed.unsteady_call);
        Ok(Formula { label, expression: Expression::new(text, &parsed.tree, &fields)?, slots })
    }
}

fn mistake(part: Part, Slip { offset, message, hint }: Slip) -> Mistake {
    Mistake { part, offset, message, hint }
}
