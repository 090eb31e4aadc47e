// The exports of a window's aggregate. An accumulator is the module's one value state.
#include "../runtime.h"

const bool wmi_is_aggregate = true;

static uint32_t row_count(wire_column_t bytes) { return (uint32_t)(bytes.ptr[1].len / sizeof(uint32_t) - 1); }

static void load(const wire_column_t *columns, const uint32_t *slots, const wire_column_t *stored, uint32_t count) {
    wmi_call.input = columns ? wmi_module.inputs.ptr : NULL;
    wmi_call.slots = slots;
    wmi_bind_columns(columns, NULL);
    wmi_load_values(stored, count);
    wmi_begin_outputs();
}

static bool give_accumulators(uint32_t count, wire_column_t *accumulators, wire_failure_t *failure) {
    if (wmi_call.cx.emitted > 0) {
        wm_fail("an aggregate cannot emit rows; it sets the fields of its result in `finish`");
    }
    wmi_builder builder = {0};
    for (uint32_t slot = 0; slot < count && !wmi_call.failed; slot++) {
        wm_bytes value = wmi_current_value(wmi_module.states.ptr[0], slot);
        wmi_builder_add(&builder, &value);
    }
    *accumulators = wmi_builder_finish(&builder);
    return wmi_end(failure);
}

bool exports_aggregate_add(uint32_t count, exports_aggregate_list_column_t *columns, wire_buffer_t *slots,
                           wire_column_t *stored, wire_column_t *accumulators, wire_failure_t *failure) {
    wmi_begin(count);
    load(columns->ptr, wmi_or_null(*slots), stored, row_count(*stored));
    wmi_run_rows(wmi_exported_aggregate);
    return give_accumulators(row_count(*stored), accumulators, failure);
}

bool exports_aggregate_merge(wire_column_t *parts, wire_buffer_t *targets, uint32_t count, wire_column_t *accumulators,
                             wire_failure_t *failure) {
    wmi_begin(row_count(*parts));
    load(NULL, wmi_or_null(*targets), NULL, count);
    for (uint32_t part = 0; wm_seek(&wmi_call.cx, part); part++) {
        if (wmi_stops(wmi_exported_merge(&wmi_call.cx, wmi_bytes_at(*parts, part)))) {
            wmi_blame(wmi_call.slots[part]);
        }
    }
    return give_accumulators(count, accumulators, failure);
}

bool exports_aggregate_finish(wire_column_t *accumulators, exports_aggregate_list_column_t *fields,
                              wire_failure_t *failure) {
    uint32_t count = row_count(*accumulators);
    wmi_begin(count);
    uint32_t *slots = wmi_allocate(count, sizeof *slots);
    for (uint32_t slot = 0; slot < count; slot++) {
        slots[slot] = slot;
    }
    load(NULL, slots, accumulators, count);
    wm_context *cx = &wmi_call.cx;
    for (uint32_t slot = 0; wm_seek(cx, slot); slot++) {
        if (!wmi_stops(wmi_exported_finish(cx, wm_emit(cx))) && cx->emitted != slot + 1) {
            wm_fail("an aggregate cannot emit rows; it sets the fields of the one that `finish` is given");
        }
    }
    wire_list_column_t columns = wmi_finish_output(wmi_module.outputs.ptr[0]).columns;
    *fields = (exports_aggregate_list_column_t){columns.ptr, columns.len};
    return wmi_end(failure);
}
