// The exports that run an operator over rows and timers.
#include "../runtime.h"

enum { ON_PROCESSING_TIME = 1, DELETES = 2 };

const bool wmi_is_aggregate = false;
uint32_t wmi_slot_count;

static struct {
    wm_buffer slots;
    wm_buffer times;
    wm_buffer actions;
    wmi_builder tags;
} timers;

void wmi_timer_write(uint32_t slot, wm_clock clock, int64_t time, wm_bytes tag, bool deletes) {
    if (!wmi_module.on_timer) {
        wm_fail("to use timers, call `wm_on_timer` in `setup`");
    } else if (wmi_require_key(slot) && clock == WM_EVENT_TIME && wmi_call.input && !wmi_call.input->has_event_time) {
        wm_fail("an event-time timer needs event time, which input `%s` lacks", wmi_call.input->name);
    }
    uint8_t action = (clock == WM_PROCESSING_TIME ? ON_PROCESSING_TIME : 0) | (deletes ? DELETES : 0);
    wm_append(&timers.slots, WM_BYTES_OF(slot));
    wm_append(&timers.times, WM_BYTES_OF(time));
    wm_append(&timers.actions, WM_BYTES_OF(action));
    wmi_builder_add(&timers.tags, &tag);
}

static void load(const wire_column_t *columns, const wire_keyed_t *keyed, wire_clocks_t clocks) {
    wmi_call.watermark = clocks.watermark;
    wmi_call.now = clocks.now;
    wmi_slot_count = keyed->count;
    memset(&timers, 0, sizeof timers);
    wmi_bind_columns(columns, &keyed->keys);
    wmi_load_values(keyed->values.ptr, keyed->count);
    wmi_begin_outputs();
}

static wire_buffer_t wire_contents(wm_buffer buffer) { return wmi_wire(buffer.data, buffer.size); }

static bool finish(wire_effects_t *effects, wire_failure_t *failure) {
    if (wmi_call.failed) {
        return wmi_end(failure);
    }
    *effects = (wire_effects_t){.values = wmi_changed_values(wmi_slot_count), .maps = wmi_map_writes()};
    for (size_t index = 0; index < wmi_module.outputs.len; index++) {
        wire_rows_t rows = wmi_finish_output(wmi_module.outputs.ptr[index]);
        if (rows.count > 0) {
            *PUSH(effects->outputs) = rows;
        }
    }
    if (timers.actions.size > 0) {
        effects->timers.is_some = true;
        effects->timers.val = (wire_timer_writes_t){wire_contents(timers.slots), wire_contents(timers.times),
                                                    wire_contents(timers.actions), wmi_builder_finish(&timers.tags)};
    }
    return wmi_end(failure);
}

bool exports_processor_process(uint32_t input, exports_processor_batch_t *batch, wire_effects_t *effects,
                               wire_failure_t *failure) {
    wmi_begin(batch->count);
    wmi_call.input = &wmi_module.inputs.ptr[input];
    wmi_call.slots = batch->keyed.count ? wmi_or_null(batch->keyed.slots) : NULL;
    wmi_call.times = wmi_or_null(batch->times);
    wmi_call.changes = wmi_or_null(batch->changes);
    load(batch->columns.ptr, &batch->keyed, batch->clocks);
    if (wmi_module.look_ahead) {
        for (uint32_t row = 0; wm_seek(&wmi_call.cx, row); row++) {
            wmi_module.look_ahead(&wmi_call.cx);
        }
        wmi_fetch_prefetched();
    }
    wmi_run_rows(wmi_exported_operator);
    return finish(effects, failure);
}

bool exports_timers_fire(exports_timers_due_t *due, wire_effects_t *effects, wire_failure_t *failure) {
    wmi_begin(due->count);
    wmi_call.slots = wmi_or_null(due->keyed.slots);
    wmi_call.times = wmi_or_null(due->times);
    load(NULL, &due->keyed, due->clocks);
    if (!wmi_module.on_timer) {
        wm_fail("a timer is due, but the operator does not call `wm_on_timer`");
    }
    wm_clock clock = due->processing_time ? WM_PROCESSING_TIME : WM_EVENT_TIME;
    for (uint32_t row = 0; wm_seek(&wmi_call.cx, row); row++) {
        wm_timer timer = {clock, wmi_call.times[row], wmi_bytes_at(due->tags, row)};
        wmi_stops(wmi_module.on_timer(&wmi_call.cx, timer));
    }
    return finish(effects, failure);
}
