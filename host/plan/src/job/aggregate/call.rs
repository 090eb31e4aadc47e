//! Takes `FUNCTION([distinct] ARGUMENT[, SHARE]) [filter (where CONDITION)]` apart. The expressions stay text.

use wasmill_api::config::{Checked, Flaw, Name, Node, Place};
use wasmill_api::{quoted, suggest};

use crate::Function::{self, *};

const FUNCTIONS: [Function; 10] =
    [Count, Sum, Avg, Min, Max, Stddev, First, Last, ApproxCountDistinct, ApproxPercentile(0.0)];

#[derive(Clone)]
pub(crate) struct Call {
    pub function: Function,
    pub argument: Option<Name>,
    pub filter: Option<Name>,
}

/// A part of an aggregate's text, with no space at either end.
#[derive(Clone, Copy)]
struct Part<'a> {
    text: &'a str,
    place: Place,
}

impl<'a> Part<'a> {
    fn new(text: &'a str, place: Place) -> Self {
        Self { text: text.trim(), place: place.within(text.len() - text.trim_start().len()) }
    }

    fn split_at(self, at: usize, skipped: usize) -> (Self, Self) {
        (
            Self::new(&self.text[..at], self.place),
            Self::new(&self.text[at + skipped..], self.place.within(at + skipped)),
        )
    }

    /// Its first word, and the rest.
    fn word(self) -> (&'a str, Self) {
        let (word, rest) = self.split_at(self.text.find(|it: char| !is_in_word(it)).unwrap_or(self.text.len()), 0);
        (word.text, rest)
    }

    fn after_keyword(self, keyword: &str) -> Option<Self> {
        let (word, rest) = self.word();
        word.eq_ignore_ascii_case(keyword).then_some(rest)
    }

    /// What is before and after the first `wanted` that is in no brackets or quotes.
    fn split_once(self, wanted: char) -> Option<(Self, Self)> {
        let (mut depth, mut quote) = (0_usize, None);
        for (at, character) in self.text.char_indices() {
            match character {
                _ if quote.is_some() => quote = quote.filter(|&open| open != character),
                _ if character == wanted && depth == 0 => return Some(self.split_at(at, 1)),
                '\'' | '"' => quote = Some(character),
                '(' | '[' | '{' => depth += 1,
                ')' | ']' | '}' => depth = depth.checked_sub(1)?,
                _ => {}
            }
        }
        None
    }

    /// What is in the parentheses with which it starts, if it does, and the rest.
    fn parenthesized(self) -> Checked<Option<(Self, Self)>> {
        let inside = self.text.starts_with('(').then(|| self.split_at(0, 1).1);
        inside.map(|it| it.split_once(')').ok_or_else(|| self.flaw("this parenthesis is not closed"))).transpose()
    }

    fn flaw(self, message: impl Into<String>) -> Flaw {
        self.place.flaw(message)
    }

    fn name(self) -> Name {
        Name { text: self.text.to_owned(), place: self.place }
    }
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The two readings of [`super::DeclaredAggregate`].
pub(super) fn read(entry: &Node) -> Checked<(Option<Call>, Checked<Call>)> {
    let whole = Part::new(entry.string()?, entry.place);
    let (spelled, rest) = whole.word();
    let Some(function) = FUNCTIONS.into_iter().find(|function| function.name().eq_ignore_ascii_case(spelled)) else {
        let hint = match &*entry.key {
            "module" => {
                "to aggregate in Wasm, put `module` among the window's own keys, in place of `aggregate`".into()
            }
            _ => suggest(spelled, "aggregates", FUNCTIONS.map(Function::name)),
        };
        let spelled = if rest.text.starts_with('(') { spelled } else { whole.text };
        return Err(entry.place.flaw(format!("unknown aggregate {}", quoted(spelled))).hint(hint));
    };
    let inside = rest.text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
    let column = inside.map(|text| Part::new(text, rest.place.within(1)));
    let column = column.filter(|it| !matches!((function, it.text), (ApproxPercentile(_), _) | (Count, "*") | (_, "")));
    Ok((column.map(|it| Call { function, argument: Some(it.name()), filter: None }), call(function, whole, rest)))
}

fn call(mut function: Function, whole: Part<'_>, rest: Part<'_>) -> Checked<Call> {
    let name = function.name();
    let (mut argument, rest) = rest.parenthesized()?.unwrap_or((Part { text: "", ..rest }, rest));
    if let Some(distinct) = argument.after_keyword("distinct") {
        if function != Count {
            return Err(argument.flaw(format!("`{name}` does not take `distinct`; only `count` does")));
        }
        (function, argument) = (CountDistinct, distinct);
    }
    match (&mut function, argument.split_once(',')) {
        (ApproxPercentile(share), Some((value, given))) => {
            let number = given.text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
            let flaw = || given.flaw(format!("the share must be a number from 0 to 1, not {}", quoted(given.text)));
            (*share, argument) = (number.ok_or_else(flaw)?, value);
        }
        (ApproxPercentile(_), None) => {
            return Err(whole.flaw(format!("`{name}` needs a value and a share: `{name}(COLUMN, 0.95)`")));
        }
        (_, Some((_, second))) => return Err(second.flaw(format!("`{name}` takes one argument"))),
        (_, None) => {}
    }
    let argument = match (function, argument.text) {
        (Count, "" | "*") => None,
        (_, "" | "*") => return Err(whole.flaw(format!("`{name}` needs a column: `{}`", function.call("COLUMN")))),
        _ => Some(argument.name()),
    };
    Ok(Call { function, argument, filter: filter(rest)? })
}

fn filter(rest: Part<'_>) -> Checked<Option<Name>> {
    let unexpected = |part: Part<'_>| {
        let flaw = part.flaw(format!("{} cannot follow an aggregate", quoted(part.text)));
        flaw.hint("only `filter (where CONDITION)` can; compute with the results in a transform after this step")
    };
    match rest.after_keyword("filter").map(Part::parenthesized).transpose()?.flatten() {
        None if rest.text.is_empty() => Ok(None),
        None => Err(unexpected(rest)),
        Some((_, more)) if !more.text.is_empty() => Err(unexpected(more)),
        Some((inside, _)) => match inside.after_keyword("where").unwrap_or(inside) {
            Part { text: "", .. } => Err(rest.flaw("`filter` needs a condition: `filter (where CONDITION)`")),
            condition => Ok(Some(condition.name())),
        },
    }
}
