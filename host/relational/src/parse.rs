//! From an expression's text to a tree whose names are all known.

use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::{
    AccessExpr, CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, ObjectName, Spanned, Subscript, Value, ValueWithSpan, VisitMut, VisitorMut,
};
use datafusion_sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion_sql::sqlparser::parser::{Parser, ParserError};
use datafusion_sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};
use wasmill_api::{nearest, quoted, suggest};

use crate::zones::Zoned;
use crate::{Slip, functions};

/// Together these bound the stack that a tree needs, while it is parsed and then on a worker.
const MAX_TOKENS: usize = 4096;
const MAX_DEPTH: usize = 100;

/// The column that stands for `now()`. A job file can name none like it.
pub(crate) const NOW: &str = "\0now";

/// Words of SQL that stand for a column, if there is one of that name and no value follows.
const LIKELY_COLUMNS: [&str; 9] = [
    "user",
    "current_user",
    "session_user",
    "current_catalog",
    "current_date",
    "current_time",
    "localtime",
    "localtimestamp",
    "interval",
];

/// An expression's tree.
pub(crate) struct Parsed {
    pub tree: Expr,
    /// The columns that it names, each once.
    pub columns: Vec<String>,
    /// The first function that may give another result for the same row.
    pub unsteady_call: Option<String>,
}

/// `is_known` says whether a name is a column's, and `known` lists them all.
pub(crate) fn parse<'a>(
    text: &str,
    is_known: &dyn Fn(&str) -> bool,
    known: impl IntoIterator<Item = &'a str>,
) -> Result<Parsed, Slip> {
    let mut tree = tree(text, is_known)?;
    let mut resolver = Resolver { text, depth: 0, columns: Vec::new(), unsteady_call: None };
    if let ControlFlow::Break(slip) = tree.visit(&mut resolver) {
        return Err(slip);
    }
    if let Some(column) = resolver.columns.iter().find(|column| column.value != NOW && !is_known(&column.value)) {
        let (name, known) = (&column.value, Vec::from_iter(known));
        let odd = known.iter().find(|it| it.starts_with(name) && text.contains(**it));
        let hint = match (odd, column.quote_style, nearest(name, known.iter().copied())) {
            (Some(odd), None, _) => format!("a column with such a name needs double quotes: \"{odd}\""),
            (_, Some(_), None) => format!("double quotes name a column; text is in single quotes: '{name}'"),
            _ => suggest(name, "columns", known),
        };
        return Err(Slip::new(offset(text, column.span.start), format!("unknown column {}", quoted(name))).hint(hint));
    }
    let columns = resolver.columns.into_iter().map(|column| column.value).collect();
    Ok(Parsed { tree, columns, unsteady_call: resolver.unsteady_call })
}

/// Where a part of the tree starts, in bytes.
pub(crate) fn start_of(text: &str, part: &Expr) -> usize {
    offset(text, part.span().start)
}

fn offset(text: &str, Location { line, column }: Location) -> usize {
    let start: usize = text.split_inclusive('\n').take(line.saturating_sub(1) as usize).map(str::len).sum();
    text[start..].char_indices().nth(column.saturating_sub(1) as usize).map_or(text.len(), |(at, _)| start + at)
}

fn tree(text: &str, is_known: &dyn Fn(&str) -> bool) -> Result<Expr, Slip> {
    let dialect = PostgreSqlDialect {};
    let tokens = Tokenizer::new(&dialect, text).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| Slip::new(offset(text, error.location), error.message.to_lowercase()))?;
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    if tokens.len() > MAX_TOKENS {
        return Err(Slip::new(0, format!("an expression may have at most {MAX_TOKENS} names, values and signs")));
    }
    for index in 0..tokens.len() {
        let next = tokens.get(index + 1).map(|next| &next.token);
        let starts_value = matches!(next, Some(Token::SingleQuotedString(_) | Token::Number(..)));
        let TokenWithSpan { token, span } = &mut tokens[index];
        match token {
            Token::Word(word)
                if LIKELY_COLUMNS.contains(&&*word.value.to_lowercase()) && is_known(&word.value) && !starts_value =>
            {
                *token = Token::make_word(&word.value, Some('"'));
            }
            Token::DoubleEq => *token = Token::Eq,
            Token::Char('`') => {
                return Err(Slip::new(
                    offset(text, span.start),
                    "a column's name goes in double quotes, not backticks",
                ));
            }
            _ => {}
        }
    }
    let mut parser = Parser::new(&dialect).with_recursion_limit(MAX_DEPTH).with_tokens_with_locations(tokens);
    let parsed = parser.parse_expr().and_then(|tree| match parser.peek_token() {
        TokenWithSpan { token: Token::EOF, .. } => Ok(tree),
        other => parser.expected("an operator, or the end", other),
    });
    parsed.map_err(|error| match error {
        ParserError::RecursionLimitExceeded => too_deep(),
        ParserError::TokenizerError(message) | ParserError::ParserError(message) => syntax_slip(text, &message),
    })
}

/// The parser has the place only in its message.
fn syntax_slip(text: &str, message: &str) -> Slip {
    let (words, place) = message.rsplit_once(" at Line: ").unwrap_or((message, ""));
    let location = || {
        let (line, column) = place.split_once(", Column: ")?;
        Some(Location { line: line.parse().ok()?, column: column.parse().ok()? })
    };
    let words =
        words.replace("Expected:", "expected").replace("found: EOF", "found the end").replace("found:", "found");
    Slip::new(location().map_or(text.len(), |at| offset(text, at)), words)
}

fn too_deep() -> Slip {
    Slip::new(0, format!("an expression may be nested at most {MAX_DEPTH} deep"))
        .hint("each operator in a row counts; test for many values with `in (...)`, or split it among columns")
}

/// Checks functions, collects columns, and rewrites what has several spellings.
struct Resolver<'a> {
    text: &'a str,
    depth: usize,
    columns: Vec<Ident>,
    unsteady_call: Option<String>,
}

impl VisitorMut for Resolver<'_> {
    type Break = Slip;

    fn pre_visit_expr(&mut self, part: &mut Expr) -> ControlFlow<Slip> {
        self.depth += 1;
        let resolved = if self.depth > MAX_DEPTH { Err(too_deep()) } else { self.resolve(part) };
        resolved.map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn post_visit_expr(&mut self, part: &mut Expr) -> ControlFlow<Slip> {
        self.depth -= 1;
        match part {
            // Other numbers with a point are decimals.
            Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) if digits.contains(['e', 'E']) => {
                let expr = Box::new(Expr::value(Value::SingleQuotedString(digits.clone())));
                *part = Expr::Cast { kind: CastKind::Cast, expr, data_type: DataType::Float64, format: None };
            }
            Expr::AtTimeZone { timestamp, time_zone } => {
                let args =
                    [timestamp, time_zone].map(|it| FunctionArg::Unnamed(FunctionArgExpr::Expr((**it).clone()))).into();
                *part = Expr::Function(Function {
                    name: ObjectName::from(Ident::new(Zoned::OPERATOR)),
                    args: FunctionArguments::List(FunctionArgumentList {
                        args,
                        duplicate_treatment: None,
                        clauses: Vec::new(),
                    }),
                    parameters: FunctionArguments::None,
                    uses_odbc_syntax: false,
                    filter: None,
                    null_treatment: None,
                    over: None,
                    within_group: Vec::new(),
                });
            }
            Expr::Identifier(name) if !self.columns.iter().any(|known| known.value == name.value) => {
                self.columns.push(name.clone());
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

impl Resolver<'_> {
    fn resolve(&mut self, part: &mut Expr) -> Result<(), Slip> {
        let field = |name: &Ident| {
            let index = Expr::Value(Value::SingleQuotedString(name.value.clone()).with_span(name.span));
            AccessExpr::Subscript(Subscript::Index { index })
        };
        match part {
            Expr::CompoundIdentifier(names) => {
                let (root, access_chain) = (Expr::Identifier(names[0].clone()), names[1..].iter().map(field).collect());
                *part = Expr::CompoundFieldAccess { root: Box::new(root), access_chain };
            }
            Expr::CompoundFieldAccess { access_chain, .. } => {
                for access in access_chain {
                    if let AccessExpr::Dot(Expr::Identifier(name)) = access {
                        *access = field(name);
                    }
                }
            }
            Expr::Function(call) => {
                let is_now = self.resolve_call(call)?;
                if is_now {
                    *part = Expr::Identifier(Ident::with_quote('"', NOW));
                }
            }
            Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => {
                return Err(
                    Slip::new(0, "an expression sees one row, and has no subqueries").hint("use a `[join.NAME]`")
                );
            }
            _ => {}
        }
        Ok(())
    }

    /// Says whether it asks for the present time.
    fn resolve_call(&mut self, call: &mut Function) -> Result<bool, Slip> {
        let (name, span) = (call.name.to_string().to_lowercase(), call.name.span());
        let slip = |message: String| Slip::new(offset(self.text, span.start), message);
        if call.over.is_some() || functions::AGGREGATES.contains(&&*name) {
            return Err(slip(format!("{} needs several rows, and an expression sees one", quoted(&name)))
                .hint("use it in the `aggregate` of a `[window.NAME]` or an `[aggregate.NAME]`"));
        }
        let is_now = functions::NOW.contains(&&*name);
        if is_now && matches!(&call.args, FunctionArguments::List(list) if !list.args.is_empty()) {
            return Err(slip(format!("{} takes no arguments", quoted(&name))));
        }
        if !is_now && functions::find(&name).is_none() {
            let meant = nearest(&name, functions::names()).map(|meant| format!("did you mean {}?", quoted(meant)));
            let hint = meant.unwrap_or_else(|| "docs/transforms.md lists the functions".into());
            return Err(slip(format!("unknown function {}", quoted(&name))).hint(hint));
        }
        if is_now || functions::RANDOM.contains(&&*name) {
            self.unsteady_call.get_or_insert_with(|| format!("{name}()"));
        }
        call.name = ObjectName::from(Ident::with_span(span, name));
        Ok(is_now)
    }
}
