// Part of <wasmill.h>: what an operator does with a row, a timer or a batch.

// Reading. A null, or a column of another type or input, fails the row.

WMI_INLINE bool wm_is_null(const wm_context *cx, const wm_column *column);
WMI_INLINE bool wm_get_bool(const wm_context *cx, const wm_column *column);
WMI_INLINE int64_t wm_get_int64(const wm_context *cx, const wm_column *column);
WMI_INLINE double wm_get_float64(const wm_context *cx, const wm_column *column);
/// Microseconds since 1970, UTC, as are all times.
WMI_INLINE int64_t wm_get_timestamp(const wm_context *cx, const wm_column *column);
/// Days since 1970, as are all dates.
WMI_INLINE int32_t wm_get_date(const wm_context *cx, const wm_column *column);
WMI_INLINE wm_int128 wm_get_decimal(const wm_context *cx, const wm_column *column);
WMI_INLINE wm_bytes wm_get_string(const wm_context *cx, const wm_column *column);
WMI_INLINE wm_bytes wm_get_bytes(const wm_context *cx, const wm_column *column);
WMI_INLINE wm_json wm_get_json(const wm_context *cx, const wm_column *column);

typedef enum wm_change { WM_INSERT, WM_UPDATE_BEFORE, WM_UPDATE_AFTER, WM_DELETE } wm_change;

/// The input that the row came from; NULL for a timer.
WMI_INLINE const wm_input *wm_input_of(const wm_context *cx);
WMI_INLINE wm_change wm_change_of(const wm_context *cx);
/// The row's event time, after `wm_reads_time`, or the timer's time.
WMI_INLINE int64_t wm_time(const wm_context *cx);
WMI_INLINE int64_t wm_watermark(const wm_context *cx);
WMI_INLINE int64_t wm_now(const wm_context *cx);

// Writing

/// An emitted row, whose fields are null until they are set. Its members are private.
typedef struct wm_out {
    uint32_t output;
    uint32_t index;
} wm_out;

WMI_INLINE wm_out wm_emit(wm_context *cx);
WMI_INLINE wm_out wm_emit_to(wm_context *cx, wm_output *output);
/// Filters without a branch.
WMI_INLINE void wm_emit_if(wm_context *cx, bool keep);

WMI_INLINE void wm_set_null(wm_out out, const wm_field *field);
WMI_INLINE void wm_set_bool(wm_out out, const wm_field *field, bool value);
WMI_INLINE void wm_set_int64(wm_out out, const wm_field *field, int64_t value);
WMI_INLINE void wm_set_float64(wm_out out, const wm_field *field, double value);
WMI_INLINE void wm_set_timestamp(wm_out out, const wm_field *field, int64_t value);
WMI_INLINE void wm_set_date(wm_out out, const wm_field *field, int32_t value);
void wm_set_decimal(wm_out out, const wm_field *field, wm_int128 value);
/// These three copy the value.
void wm_set_string(wm_out out, const wm_field *field, wm_bytes value);
void wm_set_bytes(wm_out out, const wm_field *field, wm_bytes value);
void wm_set_json(wm_out out, const wm_field *field, wm_json value);

/// Without these, a row has the event time and the change kind of the row or timer that caused it.
void wm_set_time(wm_out out, int64_t time);
void wm_set_change(wm_out out, wm_change change);

/// Sent once a batch. Failed rows do not count, and rerun rows count once.
WMI_INLINE void wm_count(wm_counter *counter, uint64_t amount);

// State

/// Points to the key's value, to read and change in place. It starts as all zeros, and is deleted when it is again.
#define WM_VALUE(cx, state, type) ((type *)wmi_value(cx, state, sizeof(type)))
/// Likewise for a value of any length, which starts empty and is deleted when it is again.
WMI_INLINE wm_buffer *wm_value_buffer(const wm_context *cx, wm_state *state);
/// Restarts the time to live of the key's value, as a change would.
WMI_INLINE void wm_value_renew(const wm_context *cx, wm_state *state);

/// Reads see all earlier writes. `value` may be NULL.
WMI_INLINE bool wm_map_get(const wm_context *cx, wm_state *map, wm_bytes key, wm_bytes *value);
/// Copies the key and the value.
WMI_INLINE void wm_map_put(const wm_context *cx, wm_state *map, wm_bytes key, wm_bytes value);
WMI_INLINE void wm_map_remove(const wm_context *cx, wm_state *map, wm_bytes key);
WMI_INLINE void wm_map_clear(const wm_context *cx, wm_state *map);
/// In `wm_look_ahead`'s function, names an entry to fetch in one call to the host with all the others.
WMI_INLINE void wm_map_prefetch(const wm_context *cx, wm_state *map, wm_bytes key);

/// All zeros means the whole map, least key first.
typedef struct wm_range {
    /// The least key wanted.
    wm_bytes start;
    /// The first key not wanted; no bound if its `data` is NULL.
    wm_bytes end;
    bool reverse;
} wm_range;

typedef struct wm_cursor wm_cursor;

/// The cursor fetches pages as it goes. The map may change meanwhile.
WMI_INLINE wm_cursor *wm_map_range(const wm_context *cx, wm_state *map, wm_range range);
/// `key` and `value` may be NULL.
bool wm_cursor_next(wm_cursor *cursor, wm_bytes *key, wm_bytes *value);

/// A key has at most one timer for each clock, time and tag.
WMI_INLINE void wm_timer_set(const wm_context *cx, wm_clock clock, int64_t time, wm_bytes tag);
WMI_INLINE void wm_timer_delete(const wm_context *cx, wm_clock clock, int64_t time, wm_bytes tag);

// Whole columns, for WASMILL_COLUMN_OPERATOR

WMI_INLINE size_t wm_row_count(const wm_context *cx);
/// Makes `row` the one that the functions above act on, and that a failure blames. False past the last row, and once
/// something has failed: `for (size_t row = 0; wm_seek(cx, row); row++)`.
WMI_INLINE bool wm_seek(wm_context *cx, size_t row);

/// A value for each row of an `int64` or `timestamp` column. What lies under a null means nothing.
const int64_t *wm_int64s(const wm_column *column);
const double *wm_float64s(const wm_column *column);
const int32_t *wm_dates(const wm_column *column);
/// A flag for each row, or NULL if none is null.
const bool *wm_nulls(const wm_column *column);

/// Emits one row for each whose flag is set, or for all if `keep` is NULL. Returns how many the main output then has.
size_t wm_emit_where(wm_context *cx, const bool *keep);
/// The main output's row at `index`.
wm_out wm_emitted(const wm_context *cx, size_t index);
/// A cell for each row of the main output so far, none null, to fill before any more are emitted.
int64_t *wm_fill_int64s(const wm_context *cx, const wm_field *field);
double *wm_fill_float64s(const wm_context *cx, const wm_field *field);
int32_t *wm_fill_dates(const wm_context *cx, const wm_field *field);
