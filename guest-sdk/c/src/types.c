// Column types, as a job file spells them.
#include <stdlib.h>

#include "runtime.h"

static const char *const NAMES[] = {"any",    "bool",  "int64", "float64", "timestamp", "decimal",
                                    "string", "bytes", "json",  "date",    "list",      "struct"};
static const char WORD_LETTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

static wm_bytes take_word(const char **at) {
    wm_bytes word = wm_span(*at, strspn(*at, WORD_LETTERS));
    *at += word.size;
    return word;
}

static bool take_mark(const char **at, const char *mark) {
    bool found = strncmp(*at, mark, strlen(mark)) == 0;
    *at += found ? strlen(mark) : 0;
    return found;
}

static const char *take_name(const char **at) {
    const char *start = *at;
    if (!take_mark(at, "\"")) {
        return wmi_duplicate(take_word(at));
    }
    while (**at && !take_mark(at, "\"")) {
        *at += **at == '\\' && (*at)[1] ? 2 : 1;
    }
    wm_bytes name = wm_text("");
    wm_json_to_string((wm_json){wm_span(start, (size_t)(*at - start))}, &name);
    return name.data;
}

/// Its type is `WM_ANY` if any part is newer than this SDK.
static wm_column_info take_type(const char *name, const char **at) {
    wm_column_info info = {.name = name, .type = WM_STRUCT};
    wm_bytes word = take_word(at);
    while (info.type != WM_ANY && !wm_equals(word, NAMES[info.type])) {
        info.type--;
    }
    if (info.type == WM_ANY_DECIMAL && take_mark(at, "(")) {
        wm_type precision = (wm_type)strtoul(take_word(at).data, NULL, 10);
        take_mark(at, ",");
        info.type = WM_DECIMAL(precision, (wm_type)strtoul(take_word(at).data, NULL, 10));
        take_mark(at, ")");
    }
    LIST(wm_column_info) parts = {0};
    while (wmi_is_nested(info.type) && take_mark(at, parts.len ? ", " : "<")) {
        const char *part_name = info.type == WM_LIST ? "" : take_name(at);
        take_mark(at, ": ");
        wm_column_info part = take_type(part_name, at);
        if (part.type == WM_ANY) {
            return (wm_column_info){.name = name};
        }
        *PUSH(parts) = part;
    }
    if (parts.len) {
        take_mark(at, ">");
    }
    info.parts = parts.ptr;
    info.part_count = parts.len;
    return info;
}

wm_column_info wmi_parse_column(wire_field_t field) {
    const char *text = wmi_duplicate(wmi_view(field.type));
    return take_type(wmi_duplicate(wmi_view(field.name)), &text);
}

const char *wmi_type_name(wm_type type) {
    if (type <= WM_STRUCT) {
        return NAMES[type];
    }
    return WMI_KIND(type) == WM_ANY_DECIMAL ? wmi_formatted("decimal(%u,%u)", type >> 8 & 0xFF, type >> 16) : "unknown";
}

const char *wmi_spell_name(const char *name) {
    if (*name && !name[strspn(name, WORD_LETTERS)]) {
        return name;
    }
    wm_buffer escaped = {0};
    for (; *name; name++) {
        wm_append(&escaped, wm_text(*name == '"' || *name == '\\' ? "\\" : ""));
        wm_append(&escaped, (uint8_t)*name < ' ' ? wm_text(wmi_formatted("\\u%04x", *name)) : wm_span(name, 1));
    }
    return wmi_formatted("\"%s\"", wmi_duplicate(wm_contents(&escaped)));
}

const char *wmi_spell_column(wm_column_info info) {
    wm_buffer text = {0};
    wm_append(&text, wm_text(wmi_type_name(info.type)));
    for (size_t index = 0; index < info.part_count; index++) {
        wm_append(&text, wm_text(index ? ", " : "<"));
        if (info.type == WM_STRUCT) {
            wm_append(&text, wm_text(wmi_formatted("%s: ", wmi_spell_name(info.parts[index].name))));
        }
        wm_append(&text, wm_text(wmi_spell_column(info.parts[index])));
    }
    wm_append(&text, wm_text(info.part_count ? ">" : ""));
    return wmi_duplicate(wm_contents(&text));
}

size_t wmi_cell_size(wm_type type) {
    return wmi_is_nested(type)                ? 0
           : type == WM_BOOL                  ? 1
           : type == WM_DATE                  ? 4
           : WMI_KIND(type) == WM_ANY_DECIMAL ? 16
                                              : 8;
}
