// What an operator declares, and the exports that turn it into a manifest.
#include <stdio.h>

#include "runtime.h"

wm_setup wmi_module;

static wire_string_t own_string(const char *text) { return wmi_string(wmi_duplicate(wm_text(text))); }

/// The string's position, or the list's length.
static size_t find_string(wire_list_string_t list, const char *text) {
    size_t index = 0;
    while (index < list.len && !wm_equals(wmi_view(list.ptr[index]), text)) {
        index++;
    }
    return index;
}

static bool has_string(wire_list_string_t list, const char *text) { return find_string(list, text) < list.len; }

static size_t add_string(wire_list_string_t *list, const char *text) {
    if (!has_string(*list, text)) {
        *PUSH(*list) = own_string(text);
    }
    return find_string(*list, text);
}

size_t wm_input_count(wm_setup *setup) { return setup->inputs.len; }

const wm_input *wm_input_at(wm_setup *setup, size_t index) {
    if (index >= setup->inputs.len) {
        wm_fail("the operator needs %zu inputs, and the step has %zu", index + 1, setup->inputs.len);
        index = 0;
    }
    return &setup->inputs.ptr[index];
}

const wm_input *wm_input_named(wm_setup *setup, const char *name) {
    for (size_t index = 0; index < setup->inputs.len; index++) {
        if (strcmp(setup->inputs.ptr[index].name, name) == 0) {
            return &setup->inputs.ptr[index];
        }
    }
    wm_fail("the operator needs an input named `%s` under `inputs`", name);
    return setup->inputs.ptr;
}

static bool can_read(wm_type wanted, wm_type actual) {
    if (WMI_KIND(wanted) != WM_ANY_DECIMAL || WMI_KIND(actual) != WM_ANY_DECIMAL) {
        return wanted == WM_ANY || wanted == actual;
    }
    // With the scales equal, the types order by precision.
    return wanted == WM_ANY_DECIMAL || (wanted >> 16 == actual >> 16 && actual <= wanted);
}

void wmi_check_read(wm_column_info column, wm_type wanted) {
    if (!can_read(wanted, column.type)) {
        wm_fail("column `%s` is %s, but the operator reads %s", column.name, wmi_spell_column(column),
                wmi_type_name(wanted));
    }
}

static wm_column *add_column(wm_setup *setup, const wm_input *input, wm_column_info info, wm_type wanted) {
    wmi_check_read(info, wanted);
    wm_column *column = wm_scratch(sizeof *column);
    *column = (wm_column){.info = info, .input = input};
    wmi_add_parts(column);
    return *PUSH(setup->columns) = column;
}

const wm_column *wm_reads_from(wm_setup *setup, const wm_input *input, const char *name, wm_type type) {
    wm_buffer others = {0};
    for (size_t index = 0; index < input->column_count; index++) {
        if (strcmp(input->columns[index].name, name) == 0) {
            wm_column *column = add_column(setup, input, input->columns[index], type);
            column->position = (uint32_t)add_string(&setup->reads[input - setup->inputs.ptr], name);
            return column;
        }
        wm_append(&others, wm_text(index ? ", " : ""));
        wm_append(&others, wm_text(input->columns[index].name));
    }
    wm_fail("the input has no column `%s`; it has %.*s", name,
            WM_PRINT(others.size ? wm_contents(&others) : wm_text("none")));
    return add_column(setup, input, (wm_column_info){.name = "", .type = type}, type);
}

const wm_column *wm_reads(wm_setup *setup, const char *name, wm_type type) {
    if (setup->inputs.len > 1) {
        wm_fail("the step has %zu inputs, and the operator takes one", setup->inputs.len);
    }
    return wm_reads_from(setup, setup->inputs.ptr, name, type);
}

/// The host gives all keyed inputs the same types of key. NULL if none is keyed.
static const wm_input *keyed_input(const wm_setup *setup) {
    for (size_t index = 0; index < setup->inputs.len; index++) {
        if (setup->inputs.ptr[index].key_count > 0) {
            return &setup->inputs.ptr[index];
        }
    }
    return NULL;
}

const wm_column *wm_reads_key(wm_setup *setup, size_t position, wm_type type) {
    const wm_input *input = keyed_input(setup);
    bool exists = input && position < input->key_count;
    if (!exists) {
        wm_fail("the operator reads column %zu of the key, so `key-by` must name that many", position + 1);
    }
    add_string(&setup->traits, "reads-key");
    wm_column_info info = exists ? input->key[position] : (wm_column_info){.name = "", .type = type};
    wm_column *column = add_column(setup, NULL, info, type);
    column->position = (uint32_t)position;
    return column;
}

wm_type wm_type_of(const wm_column *column) { return column->info.type; }

void wm_reads_time(wm_setup *setup) {
    for (size_t index = 0; index < setup->inputs.len; index++) {
        const wm_input *input = &setup->inputs.ptr[index];
        if (!input->has_event_time && !input->is_broadcast) {
            wm_fail("the operator needs event time, which input `%s` lacks; set `event-time` on its source",
                    input->name);
        }
    }
    add_string(&setup->traits, "reads-time");
}

void wm_takes_retractions(wm_setup *setup) { add_string(&setup->traits, "takes-retractions"); }

void wm_order_matters(wm_setup *setup) { add_string(&setup->traits, "order-matters"); }

wm_output *wm_main_output(wm_setup *setup) { return setup->outputs.ptr[0]; }

wm_output *wm_side_output(wm_setup *setup, const char *name) {
    wm_output *output = wm_scratch(sizeof *output);
    output->index = (uint32_t)setup->outputs.len;
    output->declared.name = own_string(name);
    return *PUSH(setup->outputs) = output;
}

const wm_field *wm_output_gives(wm_output *output, const char *name, wm_type type) {
    wm_field *field = wm_scratch(sizeof *field);
    field->tag = output->index << 8 | WMI_KIND(type);
    field->info = (wm_column_info){.name = wmi_duplicate(wm_text(name)), .type = type};
    if (wmi_is_nested(type)) {
        field->inner = wm_scratch(sizeof *field->inner);
        field->inner->index = WMI_INNER_OUTPUTS + wmi_module.inner_output_count++;
    }
    // Its type is spelled once `setup` has declared any parts.
    PUSH(output->declared.fields)->name = wmi_string(field->info.name);
    return *PUSH(output->fields) = field;
}

const wm_field *wm_gives(wm_setup *setup, const char *name, wm_type type) {
    return wm_output_gives(wm_main_output(setup), name, type);
}

void wm_output_keeps(wm_output *output, wm_keeps keeps) {
    output->declared.keeps = wmi_string(keeps == WM_KEEP_ROW ? "row" : keeps == WM_KEEP_KEY ? "key" : "nothing");
}

void wm_output_primary_key(wm_output *output, const char *column) { add_string(&output->declared.primary_key, column); }

void wm_output_insert_only(wm_output *output) { add_string(&output->declared.traits, "insert-only"); }

void wm_output_changelog(wm_output *output) {
    output->is_changelog = true;
    add_string(&output->declared.traits, "changelog");
}

static wm_state *add_state(wm_setup *setup, const char *name, wmi_state_kind kind) {
    wm_state *state = wm_scratch(sizeof *state);
    state->index = (uint32_t)setup->states.len;
    state->kind = kind;
    state->name = wmi_duplicate(wm_text(name));
    state->declared.name = wmi_string(state->name);
    state->declared.kind = wmi_string(kind == WMI_MAP ? "map" : kind == WMI_BROADCAST ? "broadcast" : "value");
    state->declared.version = 1;
    return *PUSH(setup->states) = state;
}

wm_state *wm_stores_value(wm_setup *setup, const char *name, size_t size) {
    if (size == 0) {
        wm_fail("the value `%s` has no bytes; `wm_stores_buffer` declares one of any length", name);
    }
    wm_state *state = add_state(setup, name, WMI_VALUE);
    state->values.size = size;
    state->values.spare = wm_scratch(size);
    return state;
}

wm_state *wm_stores_buffer(wm_setup *setup, const char *name) { return add_state(setup, name, WMI_BUFFER); }

wm_state *wm_stores_map(wm_setup *setup, const char *name) { return add_state(setup, name, WMI_MAP); }

wm_state *wm_stores_broadcast_map(wm_setup *setup, const char *name) { return add_state(setup, name, WMI_BROADCAST); }

void wm_state_version(wm_state *state, uint32_t version) { state->declared.version = version; }

void wm_state_also_reads(wm_state *state, uint32_t version) { *PUSH(state->declared.reads_versions) = version; }

void wm_state_migrates(wm_state *state, uint32_t version, wmi_migration convert) {
    *PUSH(state->declared.migrates_versions) = version;
    *PUSH(state->migrations) = convert;
}

void wm_state_ttl(wm_state *state, int64_t micros, wm_clock clock) {
    state->declared.ttl_micros = (wire_option_s64_t){true, micros};
    state->declared.traits = (wire_list_string_t){0};
    if (clock == WM_EVENT_TIME) {
        add_string(&state->declared.traits, "event-time-ttl");
    }
}

void wm_on_timer(wm_setup *setup, wm_status (*on_timer)(wm_context *, wm_timer)) {
    setup->on_timer = on_timer;
    add_string(&setup->traits, "sets-timers");
    add_string(&setup->traits, "groups-timers");
}

void wm_look_ahead(wm_setup *setup, void (*look_ahead)(wm_context *)) { setup->look_ahead = look_ahead; }

wm_counter *wm_counts(wm_setup *setup, const char *name) {
    wm_counter *counter = wm_scratch(sizeof *counter);
    counter->name = wmi_duplicate(wm_text(name));
    return *PUSH(setup->counters) = counter;
}

static const wm_column_info *column_infos(exports_setup_list_field_t fields) {
    wm_column_info *infos = wmi_allocate(fields.len, sizeof *infos);
    for (size_t index = 0; index < fields.len; index++) {
        infos[index] = wmi_parse_column(fields.ptr[index]);
    }
    return infos;
}

static bool run_setup(wire_string_t config, exports_setup_list_input_t inputs, wire_string_t *error) {
    wmi_begin(0);
    // Nothing ever exits, so a full buffer would hold `printf`'s lines back for good.
    setvbuf(stdout, NULL, _IOLBF, 0);
    wm_setup *setup = &wmi_module;
    *setup = (wm_setup){.config = {wmi_view(config)}, .reads = wmi_zeroed(inputs.len, sizeof *setup->reads)};
    for (const exports_setup_input_t *input = inputs.ptr; input < inputs.ptr + inputs.len; input++) {
        *PUSH(setup->inputs) = (wm_input){
            .name = wmi_duplicate(wmi_view(input->name)),
            .columns = column_infos(input->fields),
            .column_count = input->fields.len,
            .key = column_infos(input->key),
            .key_count = input->key.len,
            .has_event_time = has_string(input->traits, "event-time"),
            .is_changelog = has_string(input->traits, "changelog"),
            .is_broadcast = has_string(input->traits, "broadcast"),
        };
    }
    wm_side_output(setup, "");
    if (!wmi_stops(inputs.len ? wmi_exported_setup(setup) : wm_fail("the step has no input"))) {
        wmi_refuse_unknown_keys(setup);
    }
    bool keeps_row = !wmi_is_aggregate && !setup->on_timer && inputs.len == 1;
    wm_keeps keeps = keeps_row ? WM_KEEP_ROW : wmi_is_aggregate || keyed_input(setup) ? WM_KEEP_KEY : WM_KEEP_NOTHING;
    for (size_t index = 0; index < setup->outputs.len; index++) {
        wm_output *output = setup->outputs.ptr[index];
        if (output->declared.keeps.len == 0) {
            wm_output_keeps(output, keeps);
        }
        for (size_t at = 0; at < output->fields.len; at++) {
            output->declared.fields.ptr[at].type = wmi_string(wmi_spell_column(wmi_given_type(output->fields.ptr[at])));
        }
    }
    *error = wmi_failure_message();
    return !wmi_call.failed;
}

bool exports_setup_describe(wire_string_t *config, exports_setup_list_input_t *inputs,
                            exports_setup_manifest_t *manifest, wire_string_t *error) {
    bool succeeded = run_setup(*config, *inputs, error);
    *manifest = (exports_setup_manifest_t){.reads = {wmi_module.reads, inputs->len}, .traits = wmi_module.traits};
    for (size_t index = 0; index < wmi_module.outputs.len; index++) {
        *PUSH(manifest->outputs) = wmi_module.outputs.ptr[index]->declared;
    }
    for (size_t index = 0; index < wmi_module.states.len; index++) {
        wmi_declare_layouts(wmi_module.states.ptr[index]);
        *PUSH(manifest->states) = wmi_module.states.ptr[index]->declared;
    }
    wmi_leave();
    return succeeded;
}

bool exports_setup_open(wire_string_t *config, exports_setup_context_t *context, wire_string_t *error) {
    bool succeeded = run_setup(*config, context->inputs, error);
    wmi_keep_scratch();
    wmi_leave();
    return succeeded;
}
