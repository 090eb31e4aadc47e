// Gathers the rows of each output during a call.
#include <stdlib.h>

#include "runtime.h"

/// The cell of a string, bytes or JSON field: where its value lies in the field's data.
typedef struct extent {
    uint32_t start;
    uint32_t size;
} extent;

static void *resized(const void *old, size_t count, size_t capacity, size_t size) {
    char *items = wmi_allocate(capacity, size);
    wmi_copy(items, old, count * size);
    return items;
}

static void resize_field(wm_field *field, uint32_t count, uint32_t capacity) {
    field->cells = resized(field->cells, count, capacity, wmi_cell_size(field->info.type));
    field->present = resized(field->present, count, capacity, 1);
    memset(field->present + count, 0, capacity - count);
    for (size_t index = 0; field->info.type == WM_STRUCT && index < field->inner->fields.len; index++) {
        resize_field(field->inner->fields.ptr[index], count, capacity);
    }
}

static void grow(wm_output *output, uint32_t least) {
    uint32_t capacity = output->capacity * 2 > least ? output->capacity * 2 : least;
    output->parents = resized(output->parents, output->count, capacity, sizeof *output->parents);
    for (size_t index = 0; index < output->fields.len; index++) {
        resize_field(output->fields.ptr[index], output->count, capacity);
    }
    if (output->times.cells) {
        resize_field(&output->times, output->count, capacity);
    }
    if (output->changes.cells) {
        resize_field(&output->changes, output->count, capacity);
    }
    output->capacity = capacity;
}

static void begin_output(wm_output *output) {
    output->count = output->capacity = 0;
    output->times = output->changes = (wm_field){.info.type = WM_INT64};
    for (size_t index = 0; index < output->fields.len; index++) {
        wm_field *field = output->fields.ptr[index];
        field->data = NULL;
        if (field->inner) {
            begin_output(field->inner);
        }
    }
}

void wmi_begin_outputs(void) {
    for (size_t index = 0; index < wmi_module.outputs.len; index++) {
        begin_output(wmi_module.outputs.ptr[index]);
    }
}

void wmi_grow_main(uint32_t emitted) {
    wm_output *output = wmi_module.outputs.ptr[0];
    output->count = emitted;
    grow(output, emitted + wmi_call.count + 1);
    wmi_call.cx.capacity = output->capacity;
    wmi_call.cx.parents = output->parents;
}

uint32_t wmi_output_index(const wm_output *output) { return output->index; }

uint32_t wmi_emit_aside(wm_output *output, uint32_t row) {
    if (output->count == output->capacity) {
        grow(output, 16);
    }
    output->parents[output->count] = row;
    return output->count++;
}

void wmi_fail_write(const wm_field *field, uint32_t output, uint32_t kind) {
    if (field->tag >> 8 != output && (field->tag >> 8 >= WMI_INNER_OUTPUTS || output >= WMI_INNER_OUTPUTS)) {
        wm_fail("column `%s` is set on a row, item or struct that it is no part of", field->info.name);
    } else if (field->tag >> 8 != output) {
        wm_fail("column `%s` is set on a row of another output", field->info.name);
    } else {
        wm_fail("column `%s` is %s, but is set as %s", field->info.name, wmi_type_name(field->info.type),
                wmi_type_name(kind));
    }
}

void wm_set_decimal(wm_out out, const wm_field *field, wm_int128 value) {
    enum { MOST_DIGITS = 38 };
    static wm_int128 powers_of_ten[MOST_DIGITS + 1];
    if (!wmi_claim(out, field, WM_ANY_DECIMAL)) {
        return;
    }
    for (size_t digits = 0; WMI_RARELY(!powers_of_ten[MOST_DIGITS]); digits++) {
        powers_of_ten[digits] = digits ? powers_of_ten[digits - 1] * 10 : 1;
    }
    wm_int128 limit = powers_of_ten[field->info.type >> 8 & 0xFF];
    if (value >= limit || value <= -limit) {
        wm_fail("the value of column `%s` does not fit %s", field->info.name, wmi_type_name(field->info.type));
    }
    ((wm_int128 *)field->cells)[out.index] = value;
}

static void set_span(wm_out out, const wm_field *field, uint32_t kind, wm_bytes value) {
    if (!wmi_claim(out, field, kind)) {
        return;
    }
    if (kind != WM_BYTES && wmi_utf8_prefix(value) < value.size) {
        wm_fail("the value of column `%s` is not UTF-8", field->info.name);
    }
    if (!field->data) {
        ((wm_field *)field)->data = wm_scratch(sizeof *field->data);
    }
    ((extent *)field->cells)[out.index] = (extent){(uint32_t)field->data->size, (uint32_t)value.size};
    wm_append(field->data, value);
}

void wm_set_string(wm_out out, const wm_field *field, wm_bytes value) { set_span(out, field, WM_STRING, value); }

void wm_set_bytes(wm_out out, const wm_field *field, wm_bytes value) { set_span(out, field, WM_BYTES, value); }

void wm_set_json(wm_out out, const wm_field *field, wm_json value) { set_span(out, field, WM_JSON, value.text); }

static void mark(const wm_output *output, wm_field *marks, uint32_t index, int64_t value) {
    if (!marks->cells) {
        resize_field(marks, 0, output->capacity);
    }
    marks->present[index] = true;
    ((int64_t *)marks->cells)[index] = value;
}

/// NULL, after failing, for an item or a struct.
static wm_output *output_of_row(wm_out out) {
    if (out.output >= wmi_module.outputs.len) {
        wm_fail("only a row has a time or a change kind, and not an item or a struct");
        return NULL;
    }
    return wmi_module.outputs.ptr[out.output];
}

void wm_set_time(wm_out out, int64_t time) {
    wm_output *output = output_of_row(out);
    if (output) {
        mark(output, &output->times, out.index, time);
    }
}

void wm_set_change(wm_out out, wm_change change) {
    wm_output *output = output_of_row(out);
    if (!output) {
        return;
    }
    if (!output->is_changelog) {
        wm_fail("a row sets its change kind, so call `wm_output_changelog` for its output");
    }
    mark(output, &output->changes, out.index, change);
}

void wmi_whole_batch(wm_status (*process)(wm_context *)) { wmi_stops(process(&wmi_call.cx)); }

size_t wm_emit_where(wm_context *cx, const bool *keep) {
    uint32_t count = wmi_call.count;
    uint32_t emitted = cx->emitted;
    if (cx->capacity - emitted < count) {
        wmi_grow_main(emitted);
        cx->capacity = wmi_call.cx.capacity;
        cx->parents = wmi_call.cx.parents;
    }
    uint32_t *parents = cx->parents;
#pragma clang loop unroll_count(4)
    for (uint32_t row = 0; row < count; row++) {
        parents[emitted] = row;
        emitted += !keep || keep[row];
    }
    return cx->emitted = emitted;
}

wm_out wm_emitted(const wm_context *cx, size_t index) {
    if (index >= cx->emitted) {
        wm_fail("row %zu of the output is wanted, and %u are emitted", index, cx->emitted);
        abort();
    }
    return (wm_out){0, (uint32_t)index};
}

static void *fill(const wm_context *cx, const wm_field *field, uint32_t kind) {
    if (field->tag != kind) {
        wmi_fail_write(field, 0, kind);
    }
    if (field->tag != kind || cx->emitted == 0) {
        return wmi_allocate(cx->emitted, wmi_cell_size(kind));
    }
    memset(field->present, true, cx->emitted);
    return field->cells;
}

int64_t *wm_fill_int64s(const wm_context *cx, const wm_field *field) {
    return fill(cx, field, field->info.type == WM_TIMESTAMP ? WM_TIMESTAMP : WM_INT64);
}

double *wm_fill_float64s(const wm_context *cx, const wm_field *field) { return fill(cx, field, WM_FLOAT64); }

int32_t *wm_fill_dates(const wm_context *cx, const wm_field *field) { return fill(cx, field, WM_DATE); }

static wire_column_t finish_spans(const wm_field *field, uint32_t count, wire_buffer_t validity) {
    const extent *extents = field->cells;
    uint32_t *offsets = wmi_allocate(count + 1, sizeof *offsets);
    offsets[0] = 0;
    bool in_place = true;
    for (uint32_t row = 0; row < count; row++) {
        in_place &= !field->present[row] || extents[row].start == offsets[row];
        offsets[row + 1] = offsets[row] + (field->present[row] ? extents[row].size : 0);
    }
    if (in_place) {
        return wmi_bytes_column(validity, offsets, count, field->data ? field->data->data : NULL);
    }
    // Some values were set twice, or out of order.
    char *data = wmi_allocate(offsets[count], 1);
    for (uint32_t row = 0; row < count; row++) {
        if (field->present[row]) {
            wmi_copy(data + offsets[row], field->data->data + extents[row].start, extents[row].size);
        }
    }
    return wmi_bytes_column(validity, offsets, count, data);
}

wire_column_t wmi_finish_field(const wm_field *field, uint32_t count) {
    wm_type type = field->info.type;
    wire_buffer_t validity = wmi_pack_validity(field->present, count);
    if (wmi_is_nested(type)) {
        return wmi_finish_nested(field, count, validity);
    }
    if (wmi_is_span(type)) {
        return finish_spans(field, count, validity);
    }
    wire_buffer_t *buffers = wmi_allocate(2, sizeof *buffers);
    buffers[0] = validity;
    buffers[1] =
        type == WM_BOOL ? wmi_pack_bits(field->cells, count) : wmi_wire(field->cells, count * wmi_cell_size(type));
    return (wire_column_t){buffers, 2};
}

static wire_buffer_t finish_times(const wm_output *output) {
    int64_t *times = output->times.cells;
    for (uint32_t row = 0; row < output->count && !wmi_call.failed; row++) {
        if (output->times.present[row]) {
            continue;
        }
        if (wmi_call.times) {
            times[row] = wmi_call.times[output->parents[row]];
        } else {
            wm_fail("only some rows set their time; set it on all, or call `wm_reads_time`");
            wmi_blame(output->parents[row]);
        }
    }
    return wmi_wire(times, output->count * sizeof *times);
}

static wire_buffer_t finish_changes(const wm_output *output) {
    uint8_t *changes = wmi_allocate(output->count, 1);
    for (uint32_t row = 0; row < output->count; row++) {
        uint8_t inherited = wmi_call.changes ? wmi_call.changes[output->parents[row]] : WM_INSERT;
        changes[row] =
            output->changes.present[row] ? (uint8_t)((const int64_t *)output->changes.cells)[row] : inherited;
    }
    return wmi_wire(changes, output->count);
}

static bool is_one_for_each_row(const wm_output *output) {
    if (output->count != wmi_call.count) {
        return false;
    }
    uint32_t difference = 0;
    for (uint32_t row = 0; row < output->count; row++) {
        difference |= output->parents[row] ^ row;
    }
    return difference == 0;
}

wire_rows_t wmi_finish_output(wm_output *output) {
    if (output->index == 0) {
        output->count = wmi_call.cx.emitted;
    }
    wire_rows_t rows = {.output = output->index, .count = output->count};
    for (size_t index = 0; index < output->fields.len; index++) {
        *PUSH(rows.columns) = wmi_finish_field(output->fields.ptr[index], output->count);
    }
    if (!is_one_for_each_row(output)) {
        rows.parents = wmi_wire(output->parents, output->count * sizeof *output->parents);
    }
    if (output->times.cells) {
        rows.times = finish_times(output);
    }
    if (output->changes.cells) {
        rows.changes = finish_changes(output);
    }
    if (output->count && !wmi_call.slots && !wmi_call.failed && wm_equals(wmi_view(output->declared.keeps), "key")) {
        wm_fail("a row without a key cannot emit to an output that keeps the key");
        wmi_blame(output->parents[0]);
    }
    return rows;
}
