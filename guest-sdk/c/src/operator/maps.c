// Maps. The host shows them as they were when the call began, so what the call has read and written lies over that.
#include "../runtime.h"

enum { FIRST_PAGE_ENTRIES = 16, MOST_PAGE_ENTRIES = 4096 };

/// What is known of one key, as a node of a treap: a search tree by key, and a heap by random priority.
typedef struct entry {
    struct entry *children[2];
    uint32_t priority;
    bool present;
    wm_bytes key;
    wm_bytes value;
} entry;

/// One key's map.
typedef struct overlay {
    entry *root;
    /// Nothing that the host has counts any more.
    bool cleared;
} overlay;

typedef struct wmi_map_call {
    overlay *overlays;
    wm_buffer written_slots;
    wmi_builder written_keys;
    wmi_builder written_values;
    wm_buffer wanted_slots;
    wmi_builder wanted_keys;
    LIST(entry *) wanted;
    /// The small maps, which cross together at the first read. Until then its `starts` is empty.
    wire_entries_t small;
} map_call;

struct wm_cursor {
    uint32_t state;
    /// NULL once the cursor has ended.
    const overlay *overlay;
    wm_range range;
    /// The last key passed, which has data once there is one.
    wm_bytes last;
    /// What is yet to be asked of the host.
    wire_scan_t scan;
    wire_page_t page;
    uint32_t page_size;
    uint32_t page_position;
    /// The row of position 0, and the step to the next: -1 in a small map that is read in reverse.
    uint32_t first_row;
    int step;
};

static entry *find(entry *node, wm_bytes key) {
    for (int order; node && (order = wm_compare(key, node->key)) != 0;) {
        node = node->children[order > 0];
    }
    return node;
}

static entry *insert(entry *node, entry *added) {
    if (!node) {
        return added;
    }
    bool side = wm_compare(added->key, node->key) > 0;
    entry *child = node->children[side] = insert(node->children[side], added);
    if (child->priority <= node->priority) {
        return node;
    }
    node->children[side] = child->children[!side];
    child->children[!side] = node;
    return child;
}

/// Adds an entry, which is not present yet, for a key that has none.
static entry *add_entry(overlay *map, wm_bytes key) {
    static uint32_t random = 1;
    random ^= random << 13;
    random ^= random >> 17;
    random ^= random << 5;
    entry *added = wmi_allocate(1, sizeof *added);
    *added = (entry){.priority = random, .key = wm_span(wmi_duplicate(key), key.size)};
    map->root = insert(map->root, added);
    return added;
}

/// NULL, after a failure, if the row has no such map. A broadcast map's `slot` becomes 0.
static overlay *overlay_of(wm_state *map, uint32_t *slot) {
    if (map->kind == WMI_BROADCAST) {
        *slot = 0;
    } else if (map->kind != WMI_MAP) {
        wm_fail("`%s` is a value, but is used as a map", map->name);
        return NULL;
    } else if (!wmi_require_key(*slot)) {
        return NULL;
    }
    if (!map->call.map) {
        map->call.map = wm_scratch(sizeof(map_call));
        map->call.map->overlays = wmi_zeroed(map->kind == WMI_BROADCAST ? 1 : wmi_slot_count, sizeof(overlay));
    }
    return &map->call.map->overlays[*slot];
}

/// Finds the rows of a slot's map among the small ones, if it is there.
static const wire_entries_t *small_map(wm_state *map, uint32_t slot, uint32_t *first, uint32_t *end) {
    wire_entries_t *small = &map->call.map->small;
    if (small->starts.len == 0) {
        wmi_expects_answer = true;
        wire_read_all(map->index, small);
        wmi_expects_answer = false;
    }
    if (slot >= small->whole.len || !small->whole.ptr[slot]) {
        return NULL;
    }
    memcpy(first, small->starts.ptr + slot * sizeof *first, sizeof *first);
    memcpy(end, small->starts.ptr + (slot + 1) * sizeof *end, sizeof *end);
    return small;
}

/// The first row from `first` up to `end` whose key is not less than `key`, or else `end`.
static uint32_t lower_bound(const wire_entries_t *small, uint32_t first, uint32_t end, wm_bytes key) {
    while (first < end && wm_compare(wmi_bytes_at(small->keys, first), key) < 0) {
        first++;
    }
    return first;
}

static void fetch(uint32_t state, wire_buffer_t slots, wire_column_t keys, entry **entries) {
    wire_column_t values;
    wmi_expects_answer = true;
    wire_get(state, &slots, &keys, &values);
    wmi_expects_answer = false;
    for (uint32_t row = 0; row < slots.len / sizeof(uint32_t); row++) {
        entries[row]->present = wmi_has_value(values, row);
        entries[row]->value = wmi_bytes_at(values, row);
    }
}

/// Fetches the entries that are waiting for it, which must not be used before.
static void fetch_wanted(wm_state *map) {
    map_call *call = map->call.map;
    if (call && call->wanted.len > 0) {
        wire_buffer_t slots = wmi_wire(call->wanted_slots.data, call->wanted_slots.size);
        fetch(map->index, slots, wmi_builder_finish(&call->wanted_keys), call->wanted.ptr);
        call->wanted_slots = (wm_buffer){0};
        call->wanted_keys = (wmi_builder){0};
        call->wanted.len = 0;
    }
}

void wmi_fetch_prefetched(void) {
    for (size_t index = 0; index < wmi_module.states.len; index++) {
        fetch_wanted(wmi_module.states.ptr[index]);
    }
}

void wmi_map_prefetch(wm_state *map, uint32_t slot, wm_bytes key) {
    overlay *known = overlay_of(map, &slot);
    if (known && !known->cleared && !find(known->root, key)) {
        map_call *call = map->call.map;
        wm_append(&call->wanted_slots, WM_BYTES_OF(slot));
        wmi_builder_add(&call->wanted_keys, &key);
        *PUSH(call->wanted) = add_entry(known, key);
    }
}

bool wmi_map_get(wm_state *map, uint32_t slot, wm_bytes key, wm_bytes *value) {
    fetch_wanted(map);
    overlay *known = overlay_of(map, &slot);
    entry *found = known ? find(known->root, key) : NULL;
    bool is_stored = known && !found && !known->cleared;
    uint32_t row, end;
    const wire_entries_t *small = is_stored ? small_map(map, slot, &row, &end) : NULL;
    entry stored = {0};
    if (small) {
        row = lower_bound(small, row, end, key);
        if (row < end && wm_compare(wmi_bytes_at(small->keys, row), key) == 0) {
            stored = (entry){.present = true, .value = wmi_bytes_at(small->values, row)};
        }
        found = &stored;
    } else if (is_stored) {
        found = add_entry(known, key);
        uint32_t offsets[] = {0, (uint32_t)key.size};
        fetch(map->index, wmi_wire(&slot, sizeof slot), wmi_bytes_column(wmi_wire(NULL, 0), offsets, 1, key.data),
              &found);
    }
    bool present = found && found->present;
    if (value) {
        *value = present ? found->value : wm_span("", 0);
    }
    return present;
}

void wmi_map_write(wm_state *map, uint32_t slot, const wm_bytes *key, const wm_bytes *value) {
    if (map->kind == WMI_BROADCAST && !(wmi_call.input && wmi_call.input->is_broadcast)) {
        wm_fail("only a row of a broadcast input can change the broadcast map `%s`", map->name);
    }
    fetch_wanted(map);
    overlay *known = overlay_of(map, &slot);
    if (!known) {
        return;
    }
    wm_append(&map->call.map->written_slots, WM_BYTES_OF(slot));
    wmi_builder_add(&map->call.map->written_keys, key);
    wmi_builder_add(&map->call.map->written_values, value);
    if (!key) {
        *known = (overlay){.cleared = true};
        return;
    }
    entry *written = find(known->root, *key);
    written = written ? written : add_entry(known, *key);
    written->present = value;
    if (value) {
        written->value = wm_span(wmi_duplicate(*value), value->size);
    }
}

wire_list_map_writes_t wmi_map_writes(void) {
    wire_list_map_writes_t all = {0};
    for (uint32_t index = 0; index < wmi_module.states.len; index++) {
        const map_call *call = wmi_module.states.ptr[index]->call.map;
        if (call && call->written_slots.size > 0) {
            *PUSH(all) =
                (wire_map_writes_t){index, wmi_wire(call->written_slots.data, call->written_slots.size),
                                    wmi_builder_finish(&call->written_keys), wmi_builder_finish(&call->written_values)};
        }
    }
    return all;
}

wm_cursor *wmi_map_range(wm_state *map, uint32_t slot, wm_range range) {
    const overlay *known = overlay_of(map, &slot);
    range.start.data = wmi_duplicate(range.start);
    range.end.data = range.end.data ? wmi_duplicate(range.end) : NULL;
    bool is_empty = range.end.data && wm_compare(range.start, range.end) >= 0;
    wm_cursor *cursor = wmi_allocate(1, sizeof *cursor);
    *cursor = (wm_cursor){
        .state = map->index, .overlay = is_empty ? NULL : known, .range = range, .page.more = true, .step = 1};
    cursor->scan = (wire_scan_t){
        .slot = slot,
        .start = wmi_wire(range.start.data, range.start.size),
        .end = {range.end.data != NULL, wmi_wire(range.end.data, range.end.size)},
        .reverse = range.reverse,
        .limit = FIRST_PAGE_ENTRIES,
    };
    uint32_t first, end;
    const wire_entries_t *small = cursor->overlay && !known->cleared ? small_map(map, slot, &first, &end) : NULL;
    if (small) {
        first = lower_bound(small, first, end, range.start);
        end = range.end.data ? lower_bound(small, first, end, range.end) : end;
        cursor->page = (wire_page_t){.keys = small->keys, .values = small->values};
        cursor->page_size = end - first;
        cursor->first_row = range.reverse ? end - 1 : first;
        cursor->step = range.reverse ? -1 : 1;
    }
    return cursor;
}

static void turn_page(wm_cursor *cursor) {
    wire_scan_t *scan = &cursor->scan;
    if (cursor->page_size > 0) {
        wm_bytes last = wmi_bytes_at(cursor->page.keys, cursor->page_size - 1);
        if (scan->reverse) {
            scan->end = (wire_option_buffer_t){true, wmi_wire(last.data, last.size)};
        } else {
            // With the zero that ends the copy, this is the least key after the last.
            scan->start = wmi_wire(wmi_duplicate(last), last.size + 1);
        }
        scan->limit *= scan->limit < MOST_PAGE_ENTRIES ? 4 : 1;
    }
    wire_list_page_t pages;
    wmi_expects_answer = true;
    wire_range(cursor->state, &(wire_list_scan_t){scan, 1}, &pages);
    wmi_expects_answer = false;
    cursor->page = pages.ptr[0];
    cursor->page_size = (uint32_t)(cursor->page.keys.ptr[1].len / sizeof(uint32_t) - 1);
    cursor->page_position = 0;
}

/// Whether the host has another entry, which is then at the page's position.
static bool has_stored(wm_cursor *cursor) {
    if (cursor->overlay->cleared) {
        return false;
    }
    if (cursor->page_position == cursor->page_size && cursor->page.more) {
        turn_page(cursor);
    }
    return cursor->page_position < cursor->page_size;
}

/// The overlay's first entry in the range that the cursor has not passed.
static const entry *next_known(const wm_cursor *cursor) {
    wm_range range = cursor->range;
    const entry *best = NULL;
    for (const entry *node = cursor->overlay->root; node;) {
        bool too_low = wm_compare(node->key, range.start) < 0;
        bool too_high = range.end.data && wm_compare(node->key, range.end) >= 0;
        if (cursor->last.data) {
            int order = wm_compare(node->key, cursor->last);
            too_low |= !range.reverse && order <= 0;
            too_high |= range.reverse && order >= 0;
        }
        best = too_low || too_high ? best : node;
        node = node->children[too_low || (!too_high && range.reverse)];
    }
    return best;
}

bool wm_cursor_next(wm_cursor *cursor, wm_bytes *key, wm_bytes *value) {
    fetch_wanted(wmi_module.states.ptr[cursor->state]);
    entry next = {0};
    while (cursor->overlay && !next.present) {
        const entry *known = next_known(cursor);
        if (has_stored(cursor)) {
            uint32_t row = cursor->first_row + (uint32_t)cursor->step * cursor->page_position;
            wm_bytes stored = wmi_bytes_at(cursor->page.keys, row);
            int order = !known                  ? -1
                        : cursor->range.reverse ? wm_compare(known->key, stored)
                                                : wm_compare(stored, known->key);
            wm_bytes stored_value = wmi_bytes_at(cursor->page.values, row);
            next = order < 0 ? (entry){.present = true, .key = stored, .value = stored_value} : *known;
            cursor->page_position += order <= 0;
        } else if (known) {
            next = *known;
        } else {
            cursor->overlay = NULL;
        }
        cursor->last = next.key;
    }
    if (key) {
        *key = next.present ? next.key : wm_span("", 0);
    }
    if (value) {
        *value = next.present ? next.value : wm_span("", 0);
    }
    return next.present;
}
