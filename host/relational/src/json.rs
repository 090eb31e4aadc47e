//! Looks into `json` values. It scans their text, and builds no tree.

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_schema::DataType;
use datafusion_common::{DataFusionError, Result, exec_datafusion_err};
use datafusion_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility,
};
use jiter::{Jiter, JiterError, Peek};
use wasmill_api::{ColumnType, arrow_type, quoted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    /// `->`.
    Part,
    /// `->>`.
    Text,
    Items,
    Keys,
    Cast,
    TryCast,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Udf(Function, Signature);

impl Function {
    pub fn udf(self) -> Arc<ScalarUDF> {
        let arguments = match self {
            Self::Part | Self::Text => {
                vec![vec![DataType::Utf8, DataType::Utf8], vec![DataType::Utf8, DataType::Int64]]
            }
            _ => vec![vec![DataType::Utf8]],
        };
        let signature =
            Signature::one_of(arguments.into_iter().map(TypeSignature::Exact).collect(), Volatility::Immutable);
        Arc::new(ScalarUDF::new_from_impl(Udf(self, signature)))
    }

    pub fn of(udf: &ScalarUDF) -> Option<Self> {
        udf.inner().downcast_ref::<Udf>().map(|udf| udf.0)
    }

    pub fn result(self) -> ColumnType {
        let list = |item| ColumnType::list(item).expect("it is one deep");
        match self {
            Self::Part | Self::Cast | Self::TryCast => ColumnType::Json,
            Self::Text => ColumnType::String,
            Self::Items => list(ColumnType::Json),
            Self::Keys => list(ColumnType::String),
        }
    }
}

impl ScalarUDFImpl for Udf {
    fn name(&self) -> &str {
        match self.0 {
            Function::Part => "->",
            Function::Text => "->>",
            Function::Items => "json_items",
            Function::Keys => "json_keys",
            Function::Cast | Function::TryCast => "json",
        }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(arrow_type(self.0.result()))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let documents = call.args[0].to_array(call.number_rows)?;
        let documents = documents.as_string();
        Ok(ColumnarValue::Array(match self.0 {
            Function::Part | Function::Text => parts(documents, &call.args[1], self.0 == Function::Text)?,
            Function::Items | Function::Keys => lists(documents, self.0 == Function::Keys)?,
            Function::Cast | Function::TryCast => checked(documents, self.0 == Function::TryCast)?,
        }))
    }
}

fn malformed(document: &str, error: &JiterError) -> DataFusionError {
    exec_datafusion_err!("{} is not JSON: {}", quoted(document), error.error_type)
}

/// The text of the value that `json` has just peeked at, unless it is null.
fn value<'a>(json: &mut Jiter<'a>, document: &'a str, peek: Peek) -> Result<Option<&'a str>, JiterError> {
    let start = json.current_index();
    json.known_skip(peek)?;
    Ok(document.get(start..json.current_index()).filter(|_| peek != Peek::Null))
}

fn find_key(json: &mut Jiter<'_>, wanted: &str) -> Result<Option<Peek>, JiterError> {
    let mut is_wanted = if json.peek()? == Peek::Object { json.known_object()?.map(|key| key == wanted) } else { None };
    while is_wanted == Some(false) {
        json.next_skip()?;
        is_wanted = json.next_key()?.map(|key| key == wanted);
    }
    is_wanted.map(|_| json.peek()).transpose()
}

fn find_item(json: &mut Jiter<'_>, index: i64) -> Result<Option<Peek>, JiterError> {
    let mut item = if json.peek()? == Peek::Array && index >= 0 { json.known_array()? } else { None };
    for _ in 0..index {
        let Some(peek) = item else { break };
        json.known_skip(peek)?;
        item = json.array_step()?;
    }
    Ok(item)
}

fn parts(documents: &StringArray, steps: &ColumnarValue, as_text: bool) -> Result<ArrayRef> {
    let steps = if let ColumnarValue::Array(steps) = steps { steps.clone() } else { steps.to_array(1)? };
    let (keys, indices) = (steps.as_string_opt::<i32>(), steps.as_primitive_opt::<Int64Type>());
    let mut parts = StringBuilder::with_capacity(documents.len(), documents.len() * 8);
    for (row, document) in documents.iter().enumerate() {
        let at = row.min(steps.len() - 1);
        let Some(document) = document.filter(|_| steps.is_valid(at)) else {
            parts.append_null();
            continue;
        };
        let mut json = Jiter::new(document.as_bytes());
        let found = match (keys, indices) {
            (Some(keys), _) => find_key(&mut json, keys.value(at)),
            (None, indices) => indices.map_or(Ok(None), |indices| find_item(&mut json, indices.value(at))),
        };
        let added = found.and_then(|found| match found {
            Some(Peek::String) if as_text => json.known_str().map(|text| parts.append_value(text)),
            Some(peek) => value(&mut json, document, peek).map(|text| parts.append_option(text)),
            None => {
                parts.append_null();
                Ok(())
            }
        });
        added.map_err(|error| malformed(document, &error))?;
    }
    Ok(Arc::new(parts.finish()))
}

fn lists(documents: &StringArray, of_keys: bool) -> Result<ArrayRef> {
    let mut lists = ListBuilder::new(StringBuilder::new());
    for document in documents {
        let add = if of_keys { add_keys } else { add_items };
        let added = document.map(|it| add(it, lists.values()).map_err(|error| malformed(it, &error))).transpose()?;
        lists.append(added == Some(true));
    }
    Ok(Arc::new(lists.finish()))
}

/// Says whether it is an array.
fn add_items(document: &str, items: &mut StringBuilder) -> Result<bool, JiterError> {
    let mut json = Jiter::new(document.as_bytes());
    let is_array = json.peek()? == Peek::Array;
    let mut item = if is_array { json.known_array()? } else { None };
    while let Some(peek) = item {
        items.append_option(value(&mut json, document, peek)?);
        item = json.array_step()?;
    }
    Ok(is_array)
}

/// Says whether it is an object.
fn add_keys(document: &str, keys: &mut StringBuilder) -> Result<bool, JiterError> {
    let mut json = Jiter::new(document.as_bytes());
    let is_object = json.peek()? == Peek::Object;
    let mut added = if is_object { json.known_object()?.map(|key| keys.append_value(key)) } else { None };
    while added.is_some() {
        json.next_skip()?;
        added = json.next_key()?.map(|key| keys.append_value(key));
    }
    Ok(is_object)
}

fn checked(documents: &StringArray, is_lenient: bool) -> Result<ArrayRef> {
    let check = |document| {
        let mut json = Jiter::new(str::as_bytes(document));
        let text = json.peek().and_then(|peek| value(&mut json, document, peek));
        match text.and_then(|text| json.finish().map(|()| text)) {
            Err(_) if is_lenient => Ok(None),
            text => text.map_err(|error| malformed(document, &error)),
        }
    };
    Ok(Arc::new(documents.iter().map(|document| document.map_or(Ok(None), check)).collect::<Result<StringArray>>()?))
}
