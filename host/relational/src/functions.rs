//! The functions that an expression may call. Each is a promise, so each has an example in `docs/transforms.md`.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use datafusion_common::Result;
use datafusion_common::config::ConfigOptions;
use datafusion_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use datafusion_functions::{core, crypto, datetime, encoding, math, regex, string, unicode};
use datafusion_functions_nested as list;

use crate::json;
use crate::zones::Zoned;

/// They read the step's clock, and so are no functions to DataFusion.
pub(crate) const NOW: [&str; 2] = ["now", "current_timestamp"];
pub(crate) const RANDOM: [&str; 2] = ["random", "uuid"];
pub(crate) const AGGREGATES: [&str; 10] =
    ["count", "sum", "avg", "min", "max", "stddev", "first", "last", "approx_count_distinct", "approx_percentile"];

pub(crate) static CONFIG: LazyLock<Arc<ConfigOptions>> = LazyLock::new(Arc::default);

static FUNCTIONS: LazyLock<BTreeMap<&'static str, Arc<ScalarUDF>>> = LazyLock::new(|| {
    BTreeMap::from([
        ("coalesce", core::coalesce()),
        ("nullif", core::nullif()),
        ("greatest", core::greatest()),
        ("least", core::least()),
        ("named_struct", core::named_struct()),
        ("length", unicode::character_length()),
        ("octet_length", string::octet_length()),
        ("lower", string::lower()),
        ("upper", string::upper()),
        ("initcap", unicode::initcap()),
        ("btrim", string::btrim()),
        ("trim", string::btrim()),
        ("ltrim", string::ltrim()),
        ("rtrim", string::rtrim()),
        ("lpad", unicode::lpad()),
        ("rpad", unicode::rpad()),
        ("left", unicode::left()),
        ("right", unicode::right()),
        ("substr", unicode::substr()),
        ("strpos", unicode::strpos()),
        ("split_part", string::split_part()),
        ("replace", string::replace()),
        ("translate", unicode::translate()),
        ("reverse", unicode::reverse()),
        ("concat", string::concat()),
        ("concat_ws", string::concat_ws()),
        ("starts_with", string::starts_with()),
        ("ends_with", string::ends_with()),
        ("contains", string::contains()),
        ("ascii", string::ascii()),
        ("chr", string::chr()),
        ("to_hex", string::to_hex()),
        ("uuid", string::uuid()),
        ("encode", encoding::encode()),
        ("decode", encoding::decode()),
        ("md5", crypto::md5()),
        ("sha256", crypto::sha256()),
        ("regexp_like", regex::regexp_like()),
        ("regexp_match", regex::regexp_match()),
        ("regexp_replace", regex::regexp_replace()),
        ("regexp_count", regex::regexp_count()),
        ("abs", math::abs()),
        ("sign", math::signum()),
        ("round", math::round()),
        ("floor", math::floor()),
        ("ceil", math::ceil()),
        ("trunc", math::trunc()),
        ("sqrt", math::sqrt()),
        ("power", math::power()),
        ("exp", math::exp()),
        ("ln", math::ln()),
        ("log2", math::log2()),
        ("log10", math::log10()),
        ("pi", math::pi()),
        ("sin", math::sin()),
        ("cos", math::cos()),
        ("tan", math::tan()),
        ("asin", math::asin()),
        ("acos", math::acos()),
        ("atan", math::atan()),
        ("atan2", math::atan2()),
        ("radians", math::radians()),
        ("degrees", math::degrees()),
        ("isnan", math::isnan()),
        ("random", math::random()),
        ("date_part", datetime::date_part()),
        ("date_trunc", datetime::date_trunc()),
        ("date_bin", datetime::date_bin()),
        ("from_local", Zoned::udf(true)),
        (Zoned::OPERATOR, Zoned::udf(false)),
        ("make_date", datetime::make_date()),
        ("to_char", datetime::to_char()),
        ("to_date", datetime::to_date()),
        ("to_unixtime", datetime::to_unixtime()),
        ("to_timestamp", datetime::to_timestamp(&CONFIG)),
        ("to_timestamp_millis", datetime::to_timestamp_millis(&CONFIG)),
        ("to_timestamp_micros", datetime::to_timestamp_micros(&CONFIG)),
        ("array_length", list::length::array_length_udf()),
        ("array_has", list::array_has::array_has_udf()),
        ("array_has_any", list::array_has::array_has_any_udf()),
        ("array_has_all", list::array_has::array_has_all_udf()),
        ("array_position", list::position::array_position_udf()),
        ("array_append", list::concat::array_append_udf()),
        ("array_concat", list::concat::array_concat_udf()),
        ("array_distinct", list::set_ops::array_distinct_udf()),
        ("array_sort", list::sort::array_sort_udf()),
        ("array_min", list::min_max::array_min_udf()),
        ("array_max", list::min_max::array_max_udf()),
        ("flatten", list::flatten::flatten_udf()),
        ("array_to_string", list::string::array_to_string_udf()),
        ("string_to_array", list::string::string_to_array_udf()),
        ("json_items", json::Function::Items.udf()),
        ("json_keys", json::Function::Keys.udf()),
    ])
});

pub(crate) fn find(name: &str) -> Option<Arc<ScalarUDF>> {
    FUNCTIONS.get(name).cloned()
}

pub(crate) fn names<'a>() -> impl Iterator<Item = &'a str> {
    FUNCTIONS.keys().filter(|name| **name != Zoned::OPERATOR).chain(&NOW).map(|name| &**name)
}

/// A function of one column.
pub(crate) fn on_column(
    name: &str,
    from: DataType,
    to: DataType,
    work: impl Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync + 'static,
) -> ScalarUDF {
    let call = move |arguments: &[ColumnarValue]| {
        Ok(ColumnarValue::Array(work(&ColumnarValue::values_to_arrays(arguments)?[0])?))
    };
    create_udf(name, vec![from], to, Volatility::Immutable, Arc::new(call))
}

/// What a user calls it.
pub(crate) fn spelling(function: &ScalarUDF) -> &str {
    FUNCTIONS.iter().find(|(_, known)| known.name() == function.name()).map_or(function.name(), |(name, _)| name)
}

/// For a function whose other arguments are a pattern, unit or zone: which one is the data.
pub(crate) fn data_argument(name: &str) -> Option<usize> {
    match name {
        "regexp_like" | "regexp_replace" | "regexp_count" | "split_part" | "encode" => Some(0),
        "from_local" | Zoned::OPERATOR => Some(0),
        "date_part" | "date_trunc" | "date_bin" => Some(1),
        _ => None,
    }
}
