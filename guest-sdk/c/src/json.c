// Reads JSON where it lies. The host has validated it, so this only has to stay within the text.
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "runtime.h"

static bool is_space(char byte) { return byte == ' ' || byte == '\t' || byte == '\n' || byte == '\r'; }

static const char *skip_separators(const char *at, const char *end) {
    while (at < end && (is_space(*at) || *at == ',' || *at == ':')) {
        at++;
    }
    return at;
}

/// The value that starts at `start`, which is missing if its container ends there.
static wm_json value_at(const char *start, const char *end) {
    const char *at = start = skip_separators(start, end);
    size_t depth = 0;
    for (bool quoted = false; at < end; at++) {
        if (quoted) {
            quoted = *at != '"';
            at += *at == '\\' && at + 1 < end;
        } else if (*at == '"') {
            quoted = true;
        } else if (*at == '[' || *at == '{') {
            depth++;
        } else if (depth > 0) {
            depth -= *at == ']' || *at == '}';
        } else if (*at == ']' || *at == '}' || *at == ',' || *at == ':' || is_space(*at)) {
            break;
        }
    }
    return (wm_json){wm_span(start, (size_t)(at - start))};
}

static const char *end_of(wm_json json) { return json.text.data + json.text.size; }

static wm_bytes trimmed(wm_json json) { return value_at(json.text.data, end_of(json)).text; }

wm_json_kind wm_json_kind_of(wm_json json) {
    const char *first = skip_separators(json.text.data, end_of(json));
    if (first == end_of(json)) {
        return WM_JSON_MISSING;
    }
    switch (*first) {
    case 'n':
        return WM_JSON_NULL;
    case 't':
    case 'f':
        return WM_JSON_BOOL;
    case '"':
        return WM_JSON_STRING;
    case '[':
        return WM_JSON_ARRAY;
    case '{':
        return WM_JSON_OBJECT;
    default:
        return WM_JSON_NUMBER;
    }
}

bool wm_json_next(wm_json container, wm_bytes *key, wm_json *item) {
    wm_json_kind kind = wm_json_kind_of(container);
    if (kind != WM_JSON_ARRAY && kind != WM_JSON_OBJECT) {
        return false;
    }
    const char *end = end_of(container);
    *item = value_at(item->text.data ? end_of(*item) : skip_separators(container.text.data, end) + 1, end);
    if (key) {
        *key = wm_span("", 0);
    }
    if (kind == WM_JSON_OBJECT) {
        if (key) {
            wm_json_to_string(*item, key);
        }
        *item = value_at(end_of(*item), end);
    }
    return item->text.size > 0;
}

wm_json wm_json_get(wm_json object, const char *key) {
    wm_json item = {0};
    wm_bytes name;
    while (wm_json_kind_of(object) == WM_JSON_OBJECT && wm_json_next(object, &name, &item)) {
        if (wm_equals(name, key)) {
            return item;
        }
    }
    return (wm_json){wm_span("", 0)};
}

bool wm_json_to_bool(wm_json json, bool *value) {
    if (wm_json_kind_of(json) != WM_JSON_BOOL) {
        return false;
    }
    *value = wm_equals(trimmed(json), "true");
    return true;
}

bool wm_json_to_int64(wm_json json, int64_t *value) {
    if (wm_json_kind_of(json) != WM_JSON_NUMBER) {
        return false;
    }
    char *rest;
    errno = 0;
    int64_t number = strtoll(wmi_duplicate(trimmed(json)), &rest, 10);
    if (errno || *rest) {
        return false;
    }
    *value = number;
    return true;
}

bool wm_json_to_float64(wm_json json, double *value) {
    double number = wm_json_kind_of(json) == WM_JSON_NUMBER ? strtod(wmi_duplicate(trimmed(json)), NULL) : NAN;
    if (!isfinite(number)) {
        return false;
    }
    *value = number;
    return true;
}

static uint32_t code_unit(const char *digits) {
    char text[5] = {digits[0], digits[1], digits[2], digits[3], 0};
    return (uint32_t)strtoul(text, NULL, 16);
}

static char *put_utf8(char *to, uint32_t point) {
    int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    *to++ = (char)((uint32_t[]){0, 0xC0, 0xE0, 0xF0}[more] | point >> 6 * more);
    while (more--) {
        *to++ = (char)(0x80 | (point >> 6 * more & 0x3F));
    }
    return to;
}

/// Reads the escape at `*at`, which starts with a backslash, and moves past it.
static uint32_t unescape(const char **at, const char *end) {
    static const char letters[] = "bfnrt";
    char letter = (*at)[1];
    *at += 2;
    if (letter != 'u' || end - *at < 4) {
        const char *found = memchr(letters, letter, sizeof letters - 1);
        return (uint8_t)(found ? "\b\f\n\r\t"[found - letters] : letter);
    }
    uint32_t unit = code_unit(*at);
    *at += 4;
    if (unit >> 10 == 0xD800 >> 10 && end - *at >= 6 && memcmp(*at, "\\u", 2) == 0) {
        uint32_t low = code_unit(*at + 2);
        if (low >> 10 == 0xDC00 >> 10) {
            *at += 6;
            return 0x10000 + ((unit & 0x3FF) << 10 | (low & 0x3FF));
        }
    }
    // Half of a surrogate pair is no character.
    return unit >> 11 == 0xD800 >> 11 || unit > 0xFFFF ? 0xFFFD : unit;
}

bool wm_json_to_string(wm_json json, wm_bytes *value) {
    if (wm_json_kind_of(json) != WM_JSON_STRING) {
        return false;
    }
    wm_bytes quoted = trimmed(json);
    char *text = wmi_allocate(1, quoted.size);
    char *to = text;
    for (const char *at = quoted.data + 1, *end = quoted.data + quoted.size - 1; at < end;) {
        if (*at == '\\') {
            to = put_utf8(to, unescape(&at, end));
        } else {
            *to++ = *at++;
        }
    }
    *to = 0;
    *value = wm_span(text, (size_t)(to - text));
    return true;
}
