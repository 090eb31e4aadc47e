// Part of <wasmill.h>, and private: what must be compiled into the operator's loop.
//
// Nothing here passes the context's address to the runtime, so its members stay in registers. And Cranelift keeps
// a loop's values on the stack if any call in it returns, however rarely, so the usual paths note a fault without a
// call.

#define WMI_RARELY(condition) __builtin_expect(!!(condition), 0)
/// A type without its precision and scale.
#define WMI_KIND(type) ((type) & 0xFF)
#define WMI_PART 0x100u
#define WMI_NO_SLOT UINT32_MAX

struct wm_context {
    uint32_t row;
    /// Whether a failure is the fault of `row`.
    bool blames;
    /// The main output's rows, and its room for them.
    uint32_t emitted;
    uint32_t capacity;
    uint32_t *parents;
};

struct wm_column {
    /// The type's kind if the call has the column, or else 0. A part's has `WMI_PART` too, so it is read only as a
    /// cell.
    uint32_t live_kind;
    /// NULL if no row is null.
    const uint8_t *validity;
    /// The same, but NULL for a part, which `wm_is_null` must not index by the row.
    const uint8_t *row_validity;
    /// Values, bits or offsets.
    const void *cells;
    const char *data;
    wm_column_info info;
    /// NULL for part of the key.
    const wm_input *input;
    /// In the input's list of reads, or in the key.
    uint32_t position;
    /// One for each of `info.parts`. Their names are paths, such as `items[].qty`.
    wm_column *parts;
    /// The list or struct that it is part of, if any.
    const wm_column *whole;
};

struct wm_field {
    /// The output's index and the type's kind, so that one comparison checks both.
    uint32_t tag;
    bool *present;
    void *cells;
    wm_buffer *data;
    wm_column_info info;
    /// Holds the parts of a list or struct.
    wm_output *inner;
};

struct wm_counter {
    uint64_t amount;
    const char *name;
};

/// How a `wm_state` begins.
typedef struct wmi_values {
    /// The size of a value if the call has keys, or else 0.
    size_t live_size;
    char *cells;
    size_t size;
    /// Stands in for the value of a row that has no key.
    char *spare;
} wmi_values;

typedef enum wmi_fault_kind {
    WMI_NO_FAULT,
    WMI_BAD_READ,
    WMI_BAD_INDEX,
    WMI_BAD_MEMBER,
    WMI_BAD_WRITE,
    WMI_NO_KEY,
    WMI_NO_TIME
} wmi_fault_kind;

/// The call in progress.
typedef struct wmi_call_info {
    bool failed;
    /// A failure that has no message yet: the column or field concerned, and the kind, tag or index that was asked of
    /// it.
    wmi_fault_kind fault;
    const void *fault_subject;
    uint32_t fault_wanted;
    uint32_t count;
    const wm_input *input;
    /// Each is NULL if the call has none.
    const uint32_t *slots;
    const int64_t *times;
    const uint8_t *changes;
    int64_t watermark;
    int64_t now;
    /// The context, between runs of the operator's code.
    wm_context cx;
} wmi_call_info;

extern wmi_call_info wmi_call;
/// Stands in for a part that is not there. No call has it.
extern const wm_column wmi_no_column;

wm_status wmi_exported_setup(wm_setup *setup);
/// Each returns whether it goes row by row, and so may have stopped early.
bool wmi_exported_operator(void);
bool wmi_exported_aggregate(void);
wm_status wmi_exported_merge(wm_context *cx, wm_bytes other);
wm_status wmi_exported_finish(wm_context *cx, wm_out out);

__attribute__((cold, noreturn)) void wmi_misused_value(wm_state *state, size_t size);
__attribute__((cold)) void wmi_grow_main(uint32_t emitted);
void wmi_whole_batch(wm_status (*process)(wm_context *));
uint32_t wmi_output_index(const wm_output *output);
uint32_t wmi_emit_aside(wm_output *output, uint32_t row);
wm_buffer *wmi_value_buffer(wm_state *state, uint32_t slot);
void wmi_value_renew(wm_state *state, uint32_t slot);
bool wmi_map_get(wm_state *map, uint32_t slot, wm_bytes key, wm_bytes *value);
/// A NULL value removes the entry, and a NULL key all.
void wmi_map_write(wm_state *map, uint32_t slot, const wm_bytes *key, const wm_bytes *value);
void wmi_map_prefetch(wm_state *map, uint32_t slot, wm_bytes key);
wm_cursor *wmi_map_range(wm_state *map, uint32_t slot, wm_range range);
void wmi_timer_write(uint32_t slot, wm_clock clock, int64_t time, wm_bytes tag, bool deletes);

WMI_INLINE void wmi_fault(wmi_fault_kind kind, const void *subject, uint32_t wanted) {
    if (!wmi_call.failed) {
        wmi_call.failed = true;
        wmi_call.fault = kind;
        wmi_call.fault_subject = subject;
        wmi_call.fault_wanted = wanted;
    }
}

/// Whether the operator's code has failed, by its result or on the way.
WMI_INLINE bool wmi_stops(wm_status status) {
    if (WMI_RARELY(status != WM_OK)) {
        wmi_call.failed = true;
        return true;
    }
    return WMI_RARELY(wmi_call.failed);
}

/// Runs `process` from the context's row on, until the rows end, one fails, or the main output is full. With room known
/// to be there, a row's first emit needs no call. Wasm checks its time limit at each turn of a loop, so a turn takes
/// several rows if `process` is small enough for clang to unroll it.
WMI_INLINE void wmi_each_row(wm_status (*process)(wm_context *)) {
    wm_context cx = wmi_call.cx;
    const uint32_t count = wmi_call.count;
    for (;;) {
        for (int turn = 0; turn < 8; turn++, cx.row++) {
            if (WMI_RARELY(cx.row == count || cx.emitted == cx.capacity || wmi_stops(process(&cx)))) {
                wmi_call.cx.row = cx.row;
                wmi_call.cx.emitted = cx.emitted;
                return;
            }
        }
    }
}

// The declaration at the end takes the semicolon.
#define WMI_SETUP(setup)                                                                                               \
    wm_status wmi_exported_setup(wm_setup *wmi_setup) { return setup(wmi_setup); }                                     \
    wm_status wmi_exported_setup(wm_setup *wmi_setup)

#define WMI_EACH_ROW(name, process)                                                                                    \
    __attribute__((always_inline, flatten)) static inline wm_status wmi_process(wm_context *wmi_cx) {                  \
        return process(wmi_cx);                                                                                        \
    }                                                                                                                  \
    bool name(void) { return wmi_each_row(wmi_process), true; }

WMI_INLINE bool wmi_bit(const void *bits, uint32_t index) {
    return ((const uint8_t *)bits)[index / 8] >> index % 8 & 1;
}

WMI_INLINE wm_cell wmi_cell(const wm_column *column, uint32_t index) {
    wm_cell cell = {column, index};
    return cell;
}

WMI_INLINE bool wm_cell_is_null(wm_cell cell) {
    return cell.column->validity && !wmi_bit(cell.column->validity, cell.index);
}

WMI_INLINE bool wm_is_null(const wm_context *cx, const wm_column *column) {
    return column->row_validity && !wmi_bit(column->row_validity, cx->row);
}

/// `ignored` is `WMI_PART` if the cell may be part of a list or struct, and otherwise 0.
WMI_INLINE bool wmi_readable(wm_cell cell, uint32_t kind, uint32_t ignored) {
    // A getter tests what `wm_is_null` does, so that clang drops the second test.
    const uint8_t *validity = ignored ? cell.column->validity : cell.column->row_validity;
    if (WMI_RARELY((cell.column->live_kind & ~ignored) != kind || (validity && !wmi_bit(validity, cell.index)))) {
        wmi_fault(WMI_BAD_READ, cell.column, kind | ignored);
        return false;
    }
    return true;
}

WMI_INLINE wm_bytes wmi_span_at(wm_cell cell) {
    const uint32_t *offsets = (const uint32_t *)cell.column->cells + cell.index;
    return wm_span(cell.column->data + offsets[0], offsets[1] - offsets[0]);
}

WMI_INLINE wm_json wmi_json(wm_bytes text) {
    wm_json json = {text};
    return json;
}

/// Defines `wm_get_NAME` and `wm_cell_NAME`. `value` is an expression of `cell`.
#define WMI_GETTERS(name, type, kind, value, harmless)                                                                 \
    WMI_INLINE type wm_get_##name(const wm_context *cx, const wm_column *column) {                                     \
        wm_cell cell = wmi_cell(column, cx->row);                                                                      \
        return wmi_readable(cell, kind, 0) ? (value) : (harmless);                                                     \
    }                                                                                                                  \
    WMI_INLINE type wm_cell_##name(wm_cell cell) { return wmi_readable(cell, kind, WMI_PART) ? (value) : (harmless); }
#define WMI_NUMBER_AT(type) ((const type *)cell.column->cells)[cell.index]

WMI_GETTERS(bool, bool, WM_BOOL, wmi_bit(cell.column->cells, cell.index), false)
WMI_GETTERS(int64, int64_t, WM_INT64, WMI_NUMBER_AT(int64_t), 0)
WMI_GETTERS(float64, double, WM_FLOAT64, WMI_NUMBER_AT(double), 0)
WMI_GETTERS(timestamp, int64_t, WM_TIMESTAMP, WMI_NUMBER_AT(int64_t), 0)
WMI_GETTERS(date, int32_t, WM_DATE, WMI_NUMBER_AT(int32_t), 0)
WMI_GETTERS(decimal, wm_int128, WM_ANY_DECIMAL, WMI_NUMBER_AT(wm_int128), 0)
WMI_GETTERS(string, wm_bytes, WM_STRING, wmi_span_at(cell), wm_span("", 0))
WMI_GETTERS(bytes, wm_bytes, WM_BYTES, wmi_span_at(cell), wm_span("", 0))
WMI_GETTERS(json, wm_json, WM_JSON, wmi_json(wmi_span_at(cell)), wmi_json(wm_span("", 0)))

WMI_INLINE wm_cell wm_get_cell(const wm_context *cx, const wm_column *column) {
    if (WMI_RARELY(column->whole)) {
        wmi_fault(WMI_BAD_READ, column, 0);
        return wmi_cell(&wmi_no_column, 0);
    }
    return wmi_cell(column, cx->row);
}

WMI_INLINE size_t wm_item_count(wm_cell list) {
    const uint32_t *offsets = (const uint32_t *)list.column->cells;
    return wmi_readable(list, WM_LIST, WMI_PART) ? offsets[list.index + 1] - offsets[list.index] : 0;
}

WMI_INLINE wm_cell wm_item(wm_cell list, size_t index) {
    if (WMI_RARELY(index >= wm_item_count(list))) {
        wmi_fault(WMI_BAD_INDEX, list.column, (uint32_t)index);
        return wmi_cell(&wmi_no_column, 0);
    }
    return wmi_cell(list.column->parts, ((const uint32_t *)list.column->cells)[list.index] + (uint32_t)index);
}

WMI_INLINE wm_cell wm_member(wm_cell record, const wm_column *field) {
    if (WMI_RARELY(!wmi_readable(record, WM_STRUCT, WMI_PART) || field->whole != record.column)) {
        wmi_fault(WMI_BAD_MEMBER, field, 0);
        return wmi_cell(&wmi_no_column, 0);
    }
    return wmi_cell(field, record.index);
}

WMI_INLINE const wm_input *wm_input_of(const wm_context *cx) { return (void)cx, wmi_call.input; }
WMI_INLINE int64_t wm_watermark(const wm_context *cx) { return (void)cx, wmi_call.watermark; }
WMI_INLINE int64_t wm_now(const wm_context *cx) { return (void)cx, wmi_call.now; }
WMI_INLINE size_t wm_row_count(const wm_context *cx) { return (void)cx, wmi_call.count; }
WMI_INLINE void wm_count(wm_counter *counter, uint64_t amount) { counter->amount += amount; }

WMI_INLINE wm_change wm_change_of(const wm_context *cx) {
    return wmi_call.changes ? (wm_change)wmi_call.changes[cx->row] : WM_INSERT;
}

WMI_INLINE int64_t wm_time(const wm_context *cx) {
    if (WMI_RARELY(!wmi_call.times)) {
        wmi_fault(WMI_NO_TIME, NULL, 0);
        return 0;
    }
    return wmi_call.times[cx->row];
}

WMI_INLINE bool wm_seek(wm_context *cx, size_t row) {
    if (WMI_RARELY(wmi_call.failed)) {
        return false;
    }
    cx->blames = row < wmi_call.count;
    cx->row = cx->blames ? (uint32_t)row : 0;
    return cx->blames;
}

WMI_INLINE void wm_emit_if(wm_context *cx, bool keep) {
    if (WMI_RARELY(cx->emitted == cx->capacity)) {
        wmi_grow_main(cx->emitted);
        cx->capacity = wmi_call.cx.capacity;
        cx->parents = wmi_call.cx.parents;
    }
    cx->parents[cx->emitted] = cx->row;
    cx->emitted += keep;
}

WMI_INLINE wm_out wm_emit(wm_context *cx) {
    wm_out out = {0, cx->emitted};
    wm_emit_if(cx, true);
    return out;
}

WMI_INLINE wm_out wm_emit_to(wm_context *cx, wm_output *output) {
    wm_out out = {wmi_output_index(output), 0};
    if (out.output == 0) {
        return wm_emit(cx);
    }
    out.index = wmi_emit_aside(output, cx->row);
    return out;
}

/// Marks the cell as set, if the field belongs to the row and has this kind.
WMI_INLINE bool wmi_claim(wm_out out, const wm_field *field, uint32_t kind) {
    if (WMI_RARELY(field->tag != (out.output << 8 | kind))) {
        wmi_fault(WMI_BAD_WRITE, field, out.output << 8 | kind);
        return false;
    }
    field->present[out.index] = true;
    return true;
}

WMI_INLINE void wm_set_null(wm_out out, const wm_field *field) {
    if (wmi_claim(out, field, WMI_KIND(field->tag))) {
        field->present[out.index] = false;
    }
}

#define WMI_SETTER(name, type, kind)                                                                                   \
    WMI_INLINE void name(wm_out out, const wm_field *field, type value) {                                              \
        if (wmi_claim(out, field, kind)) {                                                                             \
            ((type *)field->cells)[out.index] = value;                                                                 \
        }                                                                                                              \
    }

WMI_SETTER(wm_set_bool, bool, WM_BOOL)
WMI_SETTER(wm_set_int64, int64_t, WM_INT64)
WMI_SETTER(wm_set_float64, double, WM_FLOAT64)
WMI_SETTER(wm_set_timestamp, int64_t, WM_TIMESTAMP)
WMI_SETTER(wm_set_date, int32_t, WM_DATE)

WMI_INLINE uint32_t wmi_slot(const wm_context *cx) { return wmi_call.slots ? wmi_call.slots[cx->row] : WMI_NO_SLOT; }

WMI_INLINE void *wmi_value(const wm_context *cx, wm_state *state, size_t size) {
    const wmi_values *values = (const wmi_values *)state;
    if (WMI_RARELY(values->live_size != size)) {
        if (values->size != size) {
            wmi_misused_value(state, size);
        }
        wmi_fault(WMI_NO_KEY, NULL, 0);
        return values->spare;
    }
    return values->cells + wmi_call.slots[cx->row] * size;
}

WMI_INLINE wm_buffer *wm_value_buffer(const wm_context *cx, wm_state *state) {
    return wmi_value_buffer(state, wmi_slot(cx));
}

WMI_INLINE void wm_value_renew(const wm_context *cx, wm_state *state) { wmi_value_renew(state, wmi_slot(cx)); }

WMI_INLINE bool wm_map_get(const wm_context *cx, wm_state *map, wm_bytes key, wm_bytes *value) {
    return wmi_map_get(map, wmi_slot(cx), key, value);
}

WMI_INLINE void wm_map_put(const wm_context *cx, wm_state *map, wm_bytes key, wm_bytes value) {
    wmi_map_write(map, wmi_slot(cx), &key, &value);
}

WMI_INLINE void wm_map_remove(const wm_context *cx, wm_state *map, wm_bytes key) {
    wmi_map_write(map, wmi_slot(cx), &key, NULL);
}

WMI_INLINE void wm_map_clear(const wm_context *cx, wm_state *map) { wmi_map_write(map, wmi_slot(cx), NULL, NULL); }

WMI_INLINE void wm_map_prefetch(const wm_context *cx, wm_state *map, wm_bytes key) {
    wmi_map_prefetch(map, wmi_slot(cx), key);
}

WMI_INLINE wm_cursor *wm_map_range(const wm_context *cx, wm_state *map, wm_range range) {
    return wmi_map_range(map, wmi_slot(cx), range);
}

WMI_INLINE void wm_timer_set(const wm_context *cx, wm_clock clock, int64_t time, wm_bytes tag) {
    wmi_timer_write(wmi_slot(cx), clock, time, tag, false);
}

WMI_INLINE void wm_timer_delete(const wm_context *cx, wm_clock clock, int64_t time, wm_bytes tag) {
    wmi_timer_write(wmi_slot(cx), clock, time, tag, true);
}
