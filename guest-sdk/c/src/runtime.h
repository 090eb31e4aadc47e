// What the runtime's files share.
#ifndef WASMILL_RUNTIME_H
#define WASMILL_RUNTIME_H

#include <wasmill.h>

#include "wire.h"

/// A list that grows in scratch memory, laid out as the bindings' lists are.
#define LIST(type)                                                                                                     \
    struct {                                                                                                           \
        type *ptr;                                                                                                     \
        size_t len;                                                                                                    \
    }

/// Adds a zeroed item to a list, and points to it.
#define PUSH(list) ((list).ptr = wmi_make_room((list).ptr, (list).len, sizeof *(list).ptr), &(list).ptr[(list).len++])

/// The first index of the outputs that hold the parts of lists and structs.
#define WMI_INNER_OUTPUTS (1u << 20)

struct wm_output {
    uint32_t index;
    /// Its `keeps` is empty until the operator or the manifest decides.
    exports_setup_output_t declared;
    LIST(wm_field *) fields;
    bool is_changelog;
    // The call's rows. The main output's count is in the context until the call ends.
    uint32_t count;
    uint32_t capacity;
    uint32_t *parents;
    /// What `wm_set_time` and `wm_set_change` gave. Each has no cells until it is used.
    wm_field times;
    wm_field changes;
};

/// A `bytes` column that grows by one row at a time. It starts as all zeros.
typedef struct wmi_builder {
    wm_buffer present;
    wm_buffer ends;
    wm_buffer data;
} wmi_builder;

typedef enum wmi_state_kind { WMI_VALUE, WMI_BUFFER, WMI_MAP, WMI_BROADCAST } wmi_state_kind;
typedef wm_status (*wmi_migration)(wm_bytes old, wm_buffer *converted);

/// A layout whose values all have one size.
typedef struct wmi_fixed_layout {
    const char *text;
    size_t size;
    /// The number that C holds it in, or empty.
    const char *number;
} wmi_fixed_layout;

struct wm_state {
    wmi_values values;
    uint32_t index;
    wmi_state_kind kind;
    const char *name;
    exports_setup_state_t declared;
    /// One for each of `declared.migrates_versions`.
    LIST(wmi_migration) migrations;
    /// Each is NULL until it is declared.
    const char *layout;
    const char *key_layout;
    /// The traits that say what its migrations expect.
    LIST(const char *) old_layouts;
    /// Zeroed for each call. The arrays have an item for each slot.
    struct {
        wire_column_t stored;
        wm_buffer *buffers;
        bool *renewed;
        struct wmi_map_call *map;
    } call;
};

struct wm_setup {
    wm_json config;
    LIST(const char *) asked_keys;
    bool takes_any_key;
    LIST(wm_input) inputs;
    LIST(wm_column *) columns;
    /// For each input, the names of the columns that are read.
    wire_list_string_t *reads;
    LIST(wm_output *) outputs;
    uint32_t inner_output_count;
    LIST(wm_state *) states;
    /// What `WM_LAYOUT` has given.
    LIST(wmi_fixed_layout) layouts;
    LIST(wm_counter *) counters;
    wire_list_string_t traits;
    wm_status (*on_timer)(wm_context *cx, wm_timer timer);
    void (*look_ahead)(wm_context *cx);
};

/// What the operator declared.
extern wm_setup wmi_module;
/// Defined by whichever of the operator's and the aggregate's runtime is linked.
extern const bool wmi_is_aggregate;

// memory.c

/// As `wm_scratch`, but not zeroed.
void *wmi_allocate(size_t count, size_t size);
void *wmi_zeroed(size_t count, size_t size);
void *wmi_make_room(void *items, size_t count, size_t size);
/// Copies the bytes, and puts a zero after them.
char *wmi_duplicate(wm_bytes bytes);
/// As `sprintf`, into scratch memory.
__attribute__((format(printf, 1, 2))) const char *wmi_formatted(const char *format, ...);
/// Bracket each export. What it allocated stays until the next one's arguments arrive.
void wmi_enter(void);
void wmi_leave(void);
/// Makes all scratch memory so far permanent.
void wmi_keep_scratch(void);
/// Set while an import may allocate its answer.
extern bool wmi_expects_answer;

// report.c

/// How many bytes at the start are well-formed UTF-8.
size_t wmi_utf8_prefix(wm_bytes text);
wire_string_t wmi_failure_message(void);
/// Starts a call of `count` rows, with no columns, keys or clocks yet.
void wmi_begin(uint32_t count);
/// Ends the call, and says whether it succeeded.
bool wmi_end(wire_failure_t *failure);
/// Runs the code of an export macro over all the rows.
void wmi_run_rows(bool (*run)(void));
void wmi_blame(uint32_t row);

// config.c

void wmi_refuse_unknown_keys(wm_setup *setup);

// setup.c

/// Refuses the job unless the column can be read as that type.
void wmi_check_read(wm_column_info column, wm_type wanted);

// types.c

wm_column_info wmi_parse_column(wire_field_t field);
/// Its type, with all its parts.
const char *wmi_spell_column(wm_column_info info);
/// A field's name, in quotes if it needs them.
const char *wmi_spell_name(const char *name);
const char *wmi_type_name(wm_type type);
/// The bytes that a cell of an output takes while it is built.
size_t wmi_cell_size(wm_type type);

WMI_INLINE bool wmi_is_span(wm_type type) { return type == WM_STRING || type == WM_BYTES || type == WM_JSON; }
WMI_INLINE bool wmi_is_nested(wm_type type) { return type == WM_LIST || type == WM_STRUCT; }

// nested.c

/// Makes a handle for each part of the column's type.
void wmi_add_parts(wm_column *column);
/// The field's type, with the parts that have been declared.
wm_column_info wmi_given_type(const wm_field *field);
wire_column_t wmi_finish_nested(const wm_field *field, uint32_t count, wire_buffer_t validity);

// layouts.c

/// Adds the state's layouts to its traits.
void wmi_declare_layouts(wm_state *state);

// columns.c

/// Points the handles at a call's columns. Those of other inputs become unreadable.
void wmi_bind_columns(const wire_column_t *columns, const wire_list_column_t *keys);
/// `wanted` is a kind, with `WMI_PART` if it was asked of a cell.
void wmi_fail_read(const wm_column *column, uint32_t wanted);
wire_buffer_t wmi_pack_bits(const bool *flags, size_t count);
wire_buffer_t wmi_pack_validity(const bool *present, size_t count);
wire_column_t wmi_bytes_column(wire_buffer_t validity, const uint32_t *offsets, size_t count, const char *data);
/// A NULL value adds a null.
void wmi_builder_add(wmi_builder *builder, const wm_bytes *value);
wire_column_t wmi_builder_finish(const wmi_builder *builder);

// outputs.c

void wmi_begin_outputs(void);
void wmi_fail_write(const wm_field *field, uint32_t output, uint32_t kind);
wire_column_t wmi_finish_field(const wm_field *field, uint32_t count);
wire_rows_t wmi_finish_output(wm_output *output);

// state.c

/// Takes one `bytes` column, or NULL for nothing stored, for each value state.
void wmi_load_values(const wire_column_t *stored, uint32_t slot_count);
wire_list_value_writes_t wmi_changed_values(uint32_t slot_count);
wm_bytes wmi_current_value(const wm_state *state, uint32_t slot);
bool wmi_require_key(uint32_t slot);

// operator/maps.c

extern uint32_t wmi_slot_count;
void wmi_fetch_prefetched(void);
wire_list_map_writes_t wmi_map_writes(void);

WMI_INLINE wire_string_t wmi_string(const char *text) { return (wire_string_t){(uint8_t *)text, strlen(text)}; }
WMI_INLINE wire_buffer_t wmi_wire(const void *data, size_t size) { return (wire_buffer_t){(uint8_t *)data, size}; }
WMI_INLINE wm_bytes wmi_view(wire_string_t text) { return wm_span(text.ptr, text.len); }
WMI_INLINE const void *wmi_or_null(wire_buffer_t buffer) { return buffer.len ? buffer.ptr : NULL; }

WMI_INLINE bool wmi_has_value(wire_column_t column, uint32_t row) {
    return column.ptr[0].len == 0 || wmi_bit(column.ptr[0].ptr, row);
}

/// A row of a column that has offsets.
WMI_INLINE wm_bytes wmi_bytes_at(wire_column_t column, uint32_t row) {
    const uint32_t *offsets = (const uint32_t *)column.ptr[1].ptr + row;
    return wm_span(column.ptr[2].ptr + offsets[0], offsets[1] - offsets[0]);
}

/// `memcpy` of a size that varies is a call into the host, which short values cannot afford.
WMI_INLINE void wmi_copy(char *to, const char *from, size_t size) {
#define COPY_BOTH_ENDS(width) (memcpy(to, from, width), memcpy(to + size - (width), from + size - (width), width))
    if (size > 32) {
        memcpy(to, from, size);
    } else if (size > 16) {
        COPY_BOTH_ENDS(16);
    } else if (size >= 8) {
        COPY_BOTH_ENDS(8);
    } else if (size >= 4) {
        COPY_BOTH_ENDS(4);
    } else if (size >= 2) {
        COPY_BOTH_ENDS(2);
    } else if (size == 1) {
        *to = *from;
    }
#undef COPY_BOTH_ENDS
}

#endif
