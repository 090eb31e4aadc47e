// Turns what the compiler knows of a type into the text of a layout, and checks that the two agree.
#include <stdarg.h>
#include <stdlib.h>

#include "runtime.h"

struct wmi_member {
    const char *name;
    size_t offset;
    size_t size;
    const char *layout;
};

static const wmi_fixed_layout NUMBERS[] = {
    {"bool", 1, "bool"},       {"int8", 1, "int8"},       {"uint8", 1, "uint8"},      {"int16", 2, "int16"},
    {"uint16", 2, "uint16"},   {"int32", 4, "int32"},     {"uint32", 4, "uint32"},    {"int64", 8, "int64"},
    {"uint64", 8, "uint64"},   {"int128", 16, "int128"},  {"uint128", 16, "uint128"}, {"float32", 4, "float32"},
    {"float64", 8, "float64"}, {"timestamp", 8, "int64"}, {"duration", 8, "int64"},   {"decimal", 16, "int128"},
    {"date", 4, "int32"},
};

/// NULL unless it is a number, or came from `WM_LAYOUT`.
static const wmi_fixed_layout *find_fixed(const char *layout) {
    // A decimal's precision and scale follow its name.
    wm_bytes name = wm_span(layout, strcspn(layout, "("));
    for (size_t index = 0; index < sizeof NUMBERS / sizeof *NUMBERS; index++) {
        if (wm_equals(name, NUMBERS[index].text)) {
            return &NUMBERS[index];
        }
    }
    for (size_t index = 0; index < wmi_module.layouts.len; index++) {
        if (strcmp(layout, wmi_module.layouts.ptr[index].text) == 0) {
            return &wmi_module.layouts.ptr[index];
        }
    }
    return NULL;
}

static const char *opaque(size_t size) { return wmi_formatted("opaque<%zu>", size); }

/// The layout of `size` bytes that hold one `item` or an array of them.
static const char *filled_with(const char *item, size_t size) {
    size_t count = size / find_fixed(item)->size;
    return count == 1 ? item : wmi_formatted("array<%s, %zu>", item, count);
}

const wmi_member *wmi_member_at(const char *name, size_t offset, size_t size, const char *number, const char *as) {
    const wmi_fixed_layout *fixed = as ? find_fixed(as) : NULL;
    if (as && !fixed) {
        wm_fail("`WM_AS(%s, ...)` takes a number's layout or a `WM_LAYOUT`, and `%s` is neither", name, as);
    } else if (as && (size % fixed->size || (number && strcmp(number, fixed->number) != 0))) {
        wm_fail("`WM_AS` says that `%s` holds `%s`, but it is %zu bytes of %s", name, as, size,
                number ? number : "another type");
    }
    const char *item = fixed ? as : number;
    wmi_member *member = wm_scratch(sizeof *member);
    *member = (wmi_member){name, offset, size, item ? filled_with(item, size) : opaque(size)};
    return member;
}

static int by_offset(const void *left, const void *right) {
    size_t first = ((const wmi_member *)left)->offset, second = ((const wmi_member *)right)->offset;
    return (first > second) - (first < second);
}

/// A name such as `corner.x` needs quotes.
static void add_field(wm_buffer *fields, const char *name, const char *layout) {
    wm_append(fields, wm_text(wmi_formatted("%s%s: %s", fields->size ? ", " : "", wmi_spell_name(name), layout)));
}

/// Padding only ever leads to the next multiple of some alignment, which is at most the struct's own.
static void add_gap(wm_buffer *fields, const char *type, size_t alignment, size_t start, size_t end) {
    size_t size = end - start;
    if (size == 0) {
        return;
    }
    if (size >= alignment || size >= (end & -end)) {
        wm_fail("the layout of `%s` leaves out what is at byte %zu; name every member after the type", type, start);
    }
    add_field(fields, wmi_formatted("padding_at_%zu", start), opaque(size));
}

static const char *struct_layout(const char *type, size_t size, size_t alignment, va_list given) {
    LIST(wmi_member) members = {0};
    for (const wmi_member *member; (member = va_arg(given, const wmi_member *));) {
        *PUSH(members) = *member;
    }
    qsort(members.ptr, members.len, sizeof *members.ptr, by_offset);
    wm_buffer fields = {0};
    size_t end = 0;
    for (size_t index = 0; index < members.len; index++) {
        const wmi_member *member = &members.ptr[index];
        if (member->offset < end) {
            wm_fail("in the layout of `%s`, `%s` and `%s` share bytes; name only one", type, member[-1].name,
                    member->name);
        }
        add_gap(&fields, type, alignment, end, member->offset);
        add_field(&fields, member->name, member->layout);
        end = member->offset + member->size;
    }
    add_gap(&fields, type, alignment, end, size);
    return wmi_formatted("struct<%s>", wmi_duplicate(wm_contents(&fields)));
}

const char *wmi_layout(const char *type, size_t size, size_t alignment, const char *number, ...) {
    if (size == 0) {
        wm_fail("the type `%s` has no bytes; the layout of nothing is \"tuple<>\"", type);
        return "uint8";
    }
    va_list members;
    va_start(members, number);
    const char *text = number ? filled_with(number, size) : struct_layout(type, size, alignment, members);
    va_end(members);
    *PUSH(wmi_module.layouts) = (wmi_fixed_layout){text, size, ""};
    return text;
}

wm_state *wmi_stores(wm_setup *setup, const char *name, const char *layout) {
    wm_state *state = wm_stores_value(setup, name, find_fixed(layout)->size);
    wm_state_layout(state, layout);
    return state;
}

void wm_state_layout(wm_state *state, const char *layout) {
    const wmi_fixed_layout *fixed = find_fixed(layout);
    if (state->kind == WMI_VALUE && fixed && fixed->size != state->values.size) {
        wm_fail("the value `%s` has %zu bytes, but its layout `%s` has %zu", state->name, state->values.size, layout,
                fixed->size);
    }
    state->layout = wmi_duplicate(wm_text(layout));
}

void wm_state_key_layout(wm_state *map, const char *layout) {
    if (map->kind != WMI_MAP && map->kind != WMI_BROADCAST) {
        wm_fail("`wm_state_key_layout` needs a map, which `%s` is not", map->name);
    }
    map->key_layout = wmi_duplicate(wm_text(layout));
}

void wm_state_migrates_from(wm_state *state, uint32_t version, const char *layout, wmi_migration convert) {
    wm_state_migrates(state, version, convert);
    *PUSH(state->old_layouts) = wmi_formatted("layout-%u:%s", version, layout);
}

void wmi_declare_layouts(wm_state *state) {
    const char *layout = !state->layout && state->kind == WMI_VALUE ? opaque(state->values.size) : state->layout;
    if (layout) {
        *PUSH(state->declared.traits) = wmi_string(wmi_formatted("layout:%s", layout));
    }
    if (state->key_layout) {
        *PUSH(state->declared.traits) = wmi_string(wmi_formatted("key-layout:%s", state->key_layout));
    }
    for (size_t index = 0; index < state->old_layouts.len; index++) {
        *PUSH(state->declared.traits) = wmi_string(state->old_layouts.ptr[index]);
    }
}
