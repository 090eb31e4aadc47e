// The columns that a call brings, and the pieces of those that it returns.
#include "runtime.h"

/// Spreads a key column from a row for each slot to a row for each row, so that it reads like any other.
static wire_column_t spread_key(wire_column_t key, wm_type type) {
    uint32_t count = wmi_call.count;
    const uint32_t *slots = wmi_call.slots;
    if (wmi_is_span(type)) {
        wmi_builder builder = {0};
        for (uint32_t row = 0; row < count; row++) {
            wm_bytes value = wmi_bytes_at(key, slots[row]);
            wmi_builder_add(&builder, wmi_has_value(key, slots[row]) ? &value : NULL);
        }
        return wmi_builder_finish(&builder);
    }
    size_t size = wmi_cell_size(type);
    bool *present = wmi_allocate(count, 1);
    char *cells = wmi_allocate(count, size);
    for (uint32_t row = 0; row < count; row++) {
        present[row] = wmi_has_value(key, slots[row]);
        if (type == WM_BOOL) {
            cells[row] = wmi_bit(key.ptr[1].ptr, slots[row]);
        } else {
            wmi_copy(cells + row * size, (const char *)key.ptr[1].ptr + slots[row] * size, size);
        }
    }
    wire_column_t spread = {0};
    *PUSH(spread) = wmi_pack_validity(present, count);
    *PUSH(spread) = type == WM_BOOL ? wmi_pack_bits((const bool *)cells, count) : wmi_wire(cells, count * size);
    return spread;
}

/// Points a column and its parts at their buffers, and returns the ones after those. Without buffers it is unreadable.
static const wire_buffer_t *bind_column(wm_column *column, const wire_buffer_t *buffers) {
    wm_type type = column->info.type;
    column->live_kind = buffers ? WMI_KIND(type) | (column->whole ? WMI_PART : 0) : 0;
    column->validity = buffers ? wmi_or_null(*buffers++) : NULL;
    column->row_validity = column->whole ? NULL : column->validity;
    column->cells = buffers && type != WM_STRUCT ? (buffers++)->ptr : NULL;
    column->data = buffers && wmi_is_span(type) ? (const char *)(buffers++)->ptr : NULL;
    for (size_t index = 0; index < column->info.part_count; index++) {
        buffers = bind_column(&column->parts[index], buffers);
    }
    return buffers;
}

void wmi_bind_columns(const wire_column_t *columns, const wire_list_column_t *keys) {
    for (size_t index = 0; index < wmi_module.columns.len; index++) {
        wm_column *column = wmi_module.columns.ptr[index];
        bool has_key = keys && wmi_call.slots && column->position < keys->len;
        if (column->input) {
            bind_column(column, column->input == wmi_call.input ? columns[column->position].ptr : NULL);
        } else {
            bind_column(column, has_key ? spread_key(keys->ptr[column->position], column->info.type).ptr : NULL);
        }
    }
}

void wmi_fail_read(const wm_column *column, uint32_t wanted) {
    const char *name = column->info.name;
    if (column->whole && !(wanted & WMI_PART)) {
        wm_fail("column `%s` is part of a list or struct; reach it with `wm_item` or `wm_member`", name);
    } else if (WMI_KIND(column->live_kind) == WMI_KIND(wanted)) {
        wm_fail("column `%s` is null; check `%s` to accept that", name,
                wanted & WMI_PART ? "wm_cell_is_null" : "wm_is_null");
    } else if (column->live_kind) {
        wm_fail("column `%s` is %s, but is read as %s", name, wmi_spell_column(column->info),
                wmi_type_name(WMI_KIND(wanted)));
    } else if (column->input) {
        wm_fail("column `%s` can be read only for a row of input `%s`", name, column->input->name);
    } else {
        wm_fail("key column `%s` cannot be read here, as the call has no key", name);
    }
}

static const void *all_cells(const wm_column *column, uint32_t kind) {
    if (column->live_kind != kind) {
        wmi_fail_read(column, kind);
        return wmi_zeroed(wmi_call.count, wmi_cell_size(kind));
    }
    return column->cells;
}

const int64_t *wm_int64s(const wm_column *column) {
    return all_cells(column, column->info.type == WM_TIMESTAMP ? WM_TIMESTAMP : WM_INT64);
}

const double *wm_float64s(const wm_column *column) { return all_cells(column, WM_FLOAT64); }

const int32_t *wm_dates(const wm_column *column) { return all_cells(column, WM_DATE); }

const bool *wm_nulls(const wm_column *column) {
    if (!column->row_validity) {
        return NULL;
    }
    bool *nulls = wmi_allocate(wmi_call.count, 1);
    for (uint32_t row = 0, count = wmi_call.count; row < count; row++) {
        nulls[row] = !wmi_bit(column->validity, row);
    }
    return nulls;
}

wire_buffer_t wmi_pack_bits(const bool *flags, size_t count) {
    size_t size = (count + 7) / 8;
    uint8_t *bits = wmi_zeroed(size, 1);
    for (size_t byte = 0; byte < count / 8; byte++) {
        uint64_t eight;
        memcpy(&eight, flags + byte * 8, sizeof eight);
        // The product gathers the lowest bit of each byte in the top one.
        bits[byte] = (uint8_t)((eight & 0x0101010101010101) * 0x0102040810204080 >> 56);
    }
    for (size_t row = count / 8 * 8; row < count; row++) {
        bits[row / 8] |= (uint8_t)((((const uint8_t *)flags)[row] & 1) << row % 8);
    }
    return wmi_wire(bits, size);
}

wire_buffer_t wmi_pack_validity(const bool *present, size_t count) {
    uint8_t all = 1;
    for (size_t row = 0; row < count; row++) {
        all &= ((const uint8_t *)present)[row];
    }
    return all ? wmi_wire(NULL, 0) : wmi_pack_bits(present, count);
}

wire_column_t wmi_bytes_column(wire_buffer_t validity, const uint32_t *offsets, size_t count, const char *data) {
    wire_buffer_t *buffers = wmi_allocate(3, sizeof *buffers);
    buffers[0] = validity;
    buffers[1] = wmi_wire(offsets, (count + 1) * sizeof *offsets);
    buffers[2] = wmi_wire(data, offsets[count]);
    return (wire_column_t){buffers, 3};
}

void wmi_builder_add(wmi_builder *builder, const wm_bytes *value) {
    bool present = value;
    if (present) {
        wm_append(&builder->data, *value);
    }
    uint32_t end = (uint32_t)builder->data.size;
    wm_append(&builder->present, WM_BYTES_OF(present));
    wm_append(&builder->ends, WM_BYTES_OF(end));
}

wire_column_t wmi_builder_finish(const wmi_builder *builder) {
    size_t count = builder->present.size;
    uint32_t *offsets = wmi_allocate(count + 1, sizeof *offsets);
    offsets[0] = 0;
    wmi_copy((char *)(offsets + 1), builder->ends.data, builder->ends.size);
    wire_buffer_t validity = wmi_pack_validity((const bool *)builder->present.data, count);
    return wmi_bytes_column(validity, offsets, count, builder->data.data);
}
