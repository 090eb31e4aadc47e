// The parts of lists and structs: declaring them, and gathering those that are given.
//
// The parts of a list or struct that is given are the fields of an inner output. A list's has a row for each item,
// whose parent is the list. A struct's has the rows of the output that holds the struct.
#include "runtime.h"

const wm_column wmi_no_column = {.info.name = ""};

static const char *part_path(const char *whole, wm_type type, const char *name) {
    return type == WM_LIST ? wmi_formatted("%s[]", whole) : wmi_formatted("%s.%s", whole, name);
}

void wmi_add_parts(wm_column *column) {
    wm_column *parts = wmi_zeroed(column->info.part_count, sizeof *parts);
    for (size_t index = 0; index < column->info.part_count; index++) {
        wm_column *part = &parts[index];
        *part = (wm_column){.info = column->info.parts[index], .input = column->input, .whole = column};
        part->info.name = part_path(column->info.name, column->info.type, part->info.name);
        wmi_add_parts(part);
    }
    column->parts = parts;
}

const wm_column *wm_reads_items(const wm_column *list, wm_type type) {
    wmi_check_read(list->info, WM_LIST);
    if (wmi_call.failed) {
        return &wmi_no_column;
    }
    wmi_check_read(list->parts->info, type);
    return list->parts;
}

const wm_column *wm_reads_field(const wm_column *record, const char *name, wm_type type) {
    wmi_check_read(record->info, WM_STRUCT);
    for (size_t index = 0; index < record->info.part_count; index++) {
        if (strcmp(record->info.parts[index].name, name) == 0) {
            wmi_check_read(record->parts[index].info, type);
            return &record->parts[index];
        }
    }
    wm_fail("column `%s` has no field `%s`; it is %s", record->info.name, name, wmi_spell_column(record->info));
    return &wmi_no_column;
}

static const wm_field *give_part(const wm_field *whole, wm_type kind, const char *name, wm_type type) {
    if (whole->info.type != kind) {
        wm_fail("column `%s` is %s, but is given the parts of a %s", whole->info.name, wmi_type_name(whole->info.type),
                wmi_type_name(kind));
        return whole;
    }
    if (kind == WM_LIST && whole->inner->fields.len > 0) {
        wm_fail("the items of column `%s` are declared twice", whole->info.name);
    }
    wm_field *part = (wm_field *)wm_output_gives(whole->inner, name, type);
    part->info.name = part_path(whole->info.name, kind, name);
    return part;
}

const wm_field *wm_gives_items(const wm_field *list, wm_type type) { return give_part(list, WM_LIST, "", type); }

const wm_field *wm_gives_field(const wm_field *record, const char *name, wm_type type) {
    return give_part(record, WM_STRUCT, name, type);
}

wm_column_info wmi_given_type(const wm_field *field) {
    wm_column_info info = field->info;
    if (!field->inner) {
        return info;
    }
    info.part_count = field->inner->fields.len;
    if (info.part_count == 0) {
        wm_fail("column `%s` is a %s, so call `%s` for it", info.name, wmi_type_name(info.type),
                info.type == WM_LIST ? "wm_gives_items" : "wm_gives_field");
    }
    wm_column_info *parts = wmi_allocate(info.part_count, sizeof *parts);
    for (size_t index = 0; index < info.part_count; index++) {
        parts[index] = wmi_given_type(field->inner->fields.ptr[index]);
        parts[index].name = (const char *)field->inner->declared.fields.ptr[index].name.ptr;
    }
    info.parts = parts;
    return info;
}

/// No field belongs to it, so whatever is set on it goes nowhere.
static const wm_out NOWHERE = {WMI_INNER_OUTPUTS - 1, 0};

void wm_set_list(wm_out out, const wm_field *list) { wmi_claim(out, list, WM_LIST); }

wm_out wm_add_item(wm_out out, const wm_field *list) {
    return wmi_claim(out, list, WM_LIST) ? (wm_out){list->inner->index, wmi_emit_aside(list->inner, out.index)}
                                         : NOWHERE;
}

wm_out wm_set_struct(wm_out out, const wm_field *record) {
    return wmi_claim(out, record, WM_STRUCT) ? (wm_out){record->inner->index, out.index} : NOWHERE;
}

static void *moved(const void *cells, size_t size, const uint32_t *places, uint32_t count) {
    char *to = wmi_allocate(count, size);
    for (uint32_t row = 0; row < count; row++) {
        wmi_copy(to + places[row] * size, (const char *)cells + row * size, size);
    }
    return to;
}

/// Moves each of a field's rows to its place.
static void move_rows(wm_field *field, const uint32_t *places, uint32_t count) {
    wm_output *inner = field->inner;
    field->present = moved(field->present, 1, places, count);
    field->cells = moved(field->cells, wmi_cell_size(field->info.type), places, count);
    for (uint32_t item = 0; field->info.type == WM_LIST && item < inner->count; item++) {
        inner->parents[item] = places[inner->parents[item]];
    }
    for (size_t index = 0; field->info.type == WM_STRUCT && index < inner->fields.len; index++) {
        move_rows(inner->fields.ptr[index], places, count);
    }
}

/// Puts the items in the order of their lists, and gives the offsets of those.
static const uint32_t *group_items(const wm_output *items, uint32_t count) {
    uint32_t *offsets = wmi_zeroed(count + 1, sizeof *offsets);
    bool in_order = true;
    for (uint32_t item = 0; item < items->count; item++) {
        offsets[items->parents[item] + 1]++;
        in_order &= item == 0 || items->parents[item - 1] <= items->parents[item];
    }
    for (uint32_t row = 0; row < count; row++) {
        offsets[row + 1] += offsets[row];
    }
    if (!in_order) {
        uint32_t *taken = wmi_zeroed(count, sizeof *taken), *places = wmi_allocate(items->count, sizeof *places);
        for (uint32_t item = 0; item < items->count; item++) {
            places[item] = offsets[items->parents[item]] + taken[items->parents[item]]++;
        }
        move_rows(items->fields.ptr[0], places, items->count);
    }
    return offsets;
}

wire_column_t wmi_finish_nested(const wm_field *field, uint32_t count, wire_buffer_t validity) {
    wire_column_t column = {0};
    *PUSH(column) = validity;
    if (field->info.type == WM_LIST) {
        *PUSH(column) = wmi_wire(group_items(field->inner, count), (count + 1) * sizeof(uint32_t));
        count = field->inner->count;
    }
    for (size_t index = 0; index < field->inner->fields.len; index++) {
        wire_column_t part = wmi_finish_field(field->inner->fields.ptr[index], count);
        for (size_t buffer = 0; buffer < part.len; buffer++) {
            *PUSH(column) = part.ptr[buffer];
        }
    }
    return column;
}
