// Values, which travel with each call, and the migration of all stored values.
#include <stdlib.h>

#include "runtime.h"

static uint32_t loaded_slots;

bool wmi_require_key(uint32_t slot) {
    if (slot == WMI_NO_SLOT) {
        wm_fail("a row of a broadcast input has no key, so it has no keyed state or timers");
    }
    return slot != WMI_NO_SLOT;
}

static bool is_value(const wm_state *state) { return state->kind == WMI_VALUE || state->kind == WMI_BUFFER; }

static void fail_size(const wm_state *state, uint32_t slot, size_t size) {
    wm_fail("the stored value `%s` has %zu bytes, not %zu; raise its version when its layout changes", state->name,
            size, state->values.size);
    for (uint32_t row = wmi_call.count; row-- > 0;) {
        if (wmi_call.slots[row] == slot) {
            wmi_blame(row);
        }
    }
}

static void load_cells(wm_state *state, uint32_t slot_count) {
    const size_t size = state->values.size;
    const wire_column_t stored = state->call.stored;
    char *cells = wmi_zeroed(slot_count, size);
    state->values.live_size = size;
    state->values.cells = cells;
    for (uint32_t slot = 0; stored.len && slot < slot_count; slot++) {
        if (wmi_has_value(stored, slot)) {
            wm_bytes value = wmi_bytes_at(stored, slot);
            if (WMI_RARELY(value.size != size)) {
                fail_size(state, slot, value.size);
                return;
            }
            wmi_copy(cells + slot * size, value.data, size);
        }
    }
}

void wmi_load_values(const wire_column_t *stored, uint32_t slot_count) {
    loaded_slots = slot_count;
    for (size_t index = 0; index < wmi_module.states.len; index++) {
        wm_state *state = wmi_module.states.ptr[index];
        memset(&state->call, 0, sizeof state->call);
        state->values.live_size = 0;
        if (slot_count == 0 || !is_value(state) || wmi_call.failed) {
            continue;
        }
        if (stored) {
            state->call.stored = *stored++;
        }
        if (state->kind == WMI_VALUE) {
            load_cells(state, slot_count);
        } else {
            state->call.buffers = wmi_zeroed(slot_count, sizeof(wm_buffer));
        }
    }
}

void wmi_misused_value(wm_state *state, size_t size) {
    if (state->kind != WMI_VALUE) {
        wm_fail("`WM_VALUE` needs a state from `wm_stores_value`, which `%s` is not", state->name);
    } else {
        wm_fail("the value `%s` is declared with %zu bytes, but used with %zu", state->name, state->values.size, size);
    }
    abort();
}

WMI_INLINE bool is_stored(const wm_state *state, uint32_t slot) {
    return state->call.stored.len && wmi_has_value(state->call.stored, slot);
}

wm_buffer *wmi_value_buffer(wm_state *state, uint32_t slot) {
    if (state->kind != WMI_BUFFER) {
        wm_fail("`wm_value_buffer` needs a state from `wm_stores_buffer`, which `%s` is not", state->name);
    }
    if (state->kind != WMI_BUFFER || !wmi_require_key(slot)) {
        return wm_scratch(sizeof(wm_buffer));
    }
    wm_buffer *buffer = &state->call.buffers[slot];
    // It has data once it has been asked for, even if it is empty.
    if (!buffer->data) {
        wm_bytes stored = wmi_current_value(state, slot);
        *buffer = (wm_buffer){wmi_duplicate(stored), stored.size, stored.size};
    }
    return buffer;
}

void wmi_value_renew(wm_state *state, uint32_t slot) {
    if (!is_value(state)) {
        wm_fail("`%s` is a map; put an entry again to renew it", state->name);
    } else if (wmi_require_key(slot)) {
        if (!state->call.renewed) {
            state->call.renewed = wmi_zeroed(loaded_slots, 1);
        }
        state->call.renewed[slot] = true;
    }
}

wm_bytes wmi_current_value(const wm_state *state, uint32_t slot) {
    if (state->kind == WMI_VALUE) {
        return wm_span(state->values.cells + slot * state->values.size, state->values.size);
    }
    if (state->call.buffers[slot].data) {
        return wm_contents(&state->call.buffers[slot]);
    }
    return is_stored(state, slot) ? wmi_bytes_at(state->call.stored, slot) : wm_span("", 0);
}

/// Whether `size` bytes are the same as `other`'s, or all zero if that is NULL.
WMI_INLINE bool matches(const char *bytes, const char *other, size_t size) {
    size_t at = 0;
    for (; at + 8 <= size; at += 8) {
        uint64_t left;
        uint64_t right = 0;
        memcpy(&left, bytes + at, 8);
        if (other) {
            memcpy(&right, other + at, 8);
        }
        if (left != right) {
            return false;
        }
    }
    for (; at < size; at++) {
        if (bytes[at] != (other ? other[at] : 0)) {
            return false;
        }
    }
    return true;
}

__attribute__((flatten)) static wire_value_writes_t changes_of(const wm_state *state, uint32_t slot_count) {
    size_t most_bytes = state->values.size * slot_count;
    for (uint32_t slot = 0; state->kind == WMI_BUFFER && slot < slot_count; slot++) {
        most_bytes += wmi_current_value(state, slot).size;
    }
    uint32_t *slots = wmi_allocate(slot_count, sizeof *slots);
    uint32_t *offsets = wmi_allocate(slot_count + 1, sizeof *offsets);
    bool *present = wmi_allocate(slot_count, 1);
    char *data = wmi_allocate(most_bytes, 1);
    const wm_state local = *state;
    uint32_t count = 0;
    uint32_t end = offsets[0] = 0;
    for (uint32_t slot = 0; slot < slot_count; slot++) {
        wm_bytes value = wmi_current_value(&local, slot);
        bool is_default = local.kind == WMI_VALUE ? matches(value.data, NULL, value.size) : value.size == 0;
        if (is_stored(&local, slot)) {
            wm_bytes old = wmi_bytes_at(local.call.stored, slot);
            bool renewed = local.call.renewed && local.call.renewed[slot];
            if (!renewed && old.size == value.size && matches(value.data, old.data, value.size)) {
                continue;
            }
        } else if (is_default) {
            continue;
        }
        if (!is_default) {
            wmi_copy(data + end, value.data, value.size);
            end += (uint32_t)value.size;
        }
        slots[count] = slot;
        present[count] = !is_default;
        offsets[++count] = end;
    }
    wire_column_t values = wmi_bytes_column(wmi_pack_validity(present, count), offsets, count, data);
    return (wire_value_writes_t){state->index, wmi_wire(slots, count * sizeof *slots), values};
}

wire_list_value_writes_t wmi_changed_values(uint32_t slot_count) {
    wire_list_value_writes_t all = {0};
    for (size_t index = 0; slot_count && index < wmi_module.states.len; index++) {
        if (is_value(wmi_module.states.ptr[index])) {
            *PUSH(all) = changes_of(wmi_module.states.ptr[index], slot_count);
        }
    }
    return all;
}

static wmi_migration find_migration(const wm_state *state, uint32_t version) {
    for (size_t index = 0; index < state->migrations.len; index++) {
        if (state->declared.migrates_versions.ptr[index] == version) {
            return state->migrations.ptr[index];
        }
    }
    wm_fail("`%s` has no migration from version %u", state->name, version);
    return NULL;
}

bool exports_migrate_migrate(uint32_t index, uint32_t version, wire_column_t *old, wire_column_t *converted,
                             wire_failure_t *failure) {
    wmi_begin((uint32_t)(old->ptr[1].len / sizeof(uint32_t) - 1));
    const wm_state *state = wmi_module.states.ptr[index];
    wmi_migration convert = find_migration(state, version);
    wmi_builder builder = {0};
    wm_buffer buffer = {0};
    for (uint32_t row = 0; wm_seek(&wmi_call.cx, row); row++) {
        buffer.size = 0;
        if (!wmi_stops(convert(wmi_bytes_at(*old, row), &buffer)) && state->values.size &&
            buffer.size != state->values.size) {
            wm_fail("the migration of `%s` gave %zu bytes, not %zu", state->name, buffer.size, state->values.size);
        }
        wm_bytes value = wm_contents(&buffer);
        wmi_builder_add(&builder, &value);
    }
    *converted = wmi_builder_finish(&builder);
    return wmi_end(failure);
}
