// Part of <wasmill.h>: what an operator learns and declares in `setup`. Keep the handles in globals.

typedef struct wm_setup wm_setup;
/// The row or timer in hand.
typedef struct wm_context wm_context;
/// A column that the operator reads.
typedef struct wm_column wm_column;
/// A column that the operator gives.
typedef struct wm_field wm_field;
typedef struct wm_output wm_output;
/// A stored value or map.
typedef struct wm_state wm_state;
typedef struct wm_counter wm_counter;

// Config

/// Each refuses the job if the key is missing or of another type. So does a key that `setup` never asks for.
bool wm_config_bool(wm_setup *setup, const char *key);
int64_t wm_config_int64(wm_setup *setup, const char *key);
double wm_config_float64(wm_setup *setup, const char *key);
const char *wm_config_string(wm_setup *setup, const char *key);
/// A duration such as "1h30m", in microseconds.
int64_t wm_config_duration(wm_setup *setup, const char *key);

bool wm_config_has(wm_setup *setup, const char *key);
/// A value of any kind, which may be missing. A NULL key gives the whole config, and accepts every key.
wm_json wm_config(wm_setup *setup, const char *key);

// Inputs

typedef uint32_t wm_type;
enum {
    WM_ANY,
    WM_BOOL,
    WM_INT64,
    WM_FLOAT64,
    WM_TIMESTAMP,
    WM_ANY_DECIMAL,
    WM_STRING,
    WM_BYTES,
    WM_JSON,
    WM_DATE,
    WM_LIST,
    WM_STRUCT
};
#define WM_DECIMAL(precision, scale) ((wm_type)(WM_ANY_DECIMAL | (precision) << 8 | (scale) << 16))

typedef struct wm_column_info {
    const char *name;
    wm_type type;
    /// A list's items, whose name is empty, or a struct's fields.
    const struct wm_column_info *parts;
    size_t part_count;
} wm_column_info;

typedef struct wm_input {
    const char *name;
    const wm_column_info *columns;
    size_t column_count;
    const wm_column_info *key;
    size_t key_count;
    bool has_event_time;
    bool is_changelog;
    bool is_broadcast;
} wm_input;

size_t wm_input_count(wm_setup *setup);
const wm_input *wm_input_at(wm_setup *setup, size_t index);
const wm_input *wm_input_named(wm_setup *setup, const char *name);

/// Reads a column of the only input. `WM_DECIMAL(p, s)` takes the same scale and any precision up to `p`.
const wm_column *wm_reads(wm_setup *setup, const char *name, wm_type type);
const wm_column *wm_reads_from(wm_setup *setup, const wm_input *input, const char *name, wm_type type);
/// Reads part of the key, by its position in `key-by`, for rows and timers alike.
const wm_column *wm_reads_key(wm_setup *setup, size_t position, wm_type type);
/// What a column turned out to be, after `WM_ANY` or `WM_ANY_DECIMAL`.
wm_type wm_type_of(const wm_column *column);

/// Makes `wm_time` available for rows.
void wm_reads_time(wm_setup *setup);
/// Without this, an input that is a changelog is refused.
void wm_takes_retractions(wm_setup *setup);
/// Has the planner keep rows in order.
void wm_order_matters(wm_setup *setup);

// Outputs

wm_output *wm_main_output(wm_setup *setup);
/// Other steps read it as `STEP.NAME`.
wm_output *wm_side_output(wm_setup *setup, const char *name);
/// Adds a column to the main output.
const wm_field *wm_gives(wm_setup *setup, const char *name, wm_type type);
const wm_field *wm_output_gives(wm_output *output, const char *name, wm_type type);

typedef enum wm_keeps { WM_KEEP_ROW = 1, WM_KEEP_KEY, WM_KEEP_NOTHING } wm_keeps;

/// What the host adds to each row. The default is the row if there is one input and no timers, else any key.
void wm_output_keeps(wm_output *output, wm_keeps keeps);
/// Adds a column to those that identify a row.
void wm_output_primary_key(wm_output *output, const char *column);
/// Every row is an insert.
void wm_output_insert_only(wm_output *output);
/// Rows may set their kind with `wm_set_change`.
void wm_output_changelog(wm_output *output);

// State

typedef enum wm_clock { WM_EVENT_TIME, WM_PROCESSING_TIME } wm_clock;

/// A value of `size` bytes for each key, for `WM_VALUE`. Other SDKs call their default one "state".
/// Prefer `WM_STORES`, which also declares what the bytes mean.
wm_state *wm_stores_value(wm_setup *setup, const char *name, size_t size);
/// A value of any length for each key, for `wm_value_buffer`.
wm_state *wm_stores_buffer(wm_setup *setup, const char *name);
/// An ordered map for each key.
wm_state *wm_stores_map(wm_setup *setup, const char *name);
/// One map for all keys, which only rows of a broadcast input change.
wm_state *wm_stores_broadcast_map(wm_setup *setup, const char *name);

/// 1 by default. Raise it when the layout of the values changes.
void wm_state_version(wm_state *state, uint32_t version);
/// Accepts values of another version as they are.
void wm_state_also_reads(wm_state *state, uint32_t version);
/// Converts values of another version. The result must depend on `old` alone.
void wm_state_migrates(wm_state *state, uint32_t version, wm_status (*convert)(wm_bytes old, wm_buffer *converted));
/// A value or an entry expires this long after its last write.
void wm_state_ttl(wm_state *state, int64_t micros, wm_clock clock);

// Timers and more

typedef struct wm_timer {
    wm_clock clock;
    int64_t time;
    wm_bytes tag;
} wm_timer;

/// Lets the operator set timers, and names the function that each calls.
void wm_on_timer(wm_setup *setup, wm_status (*on_timer)(wm_context *cx, wm_timer timer));
/// Names a function that sees each row of a batch before any is processed, to call `wm_map_prefetch`.
void wm_look_ahead(wm_setup *setup, void (*look_ahead)(wm_context *cx));
/// A counter for `wm_count`.
wm_counter *wm_counts(wm_setup *setup, const char *name);
