// What the conformance suite does not reach. Each row's `do` names a check, and checks.test.toml has the outcomes.
#include <assert.h>
#include <stdio.h>
#include <wasmill.h>

enum { KEYS = 100 };

/// What the map should hold: a value for each key, or 0.
typedef struct model {
    uint64_t random;
    int64_t values[KEYS];
} model;

static const wm_column *action, *number;
static const wm_field *text, *price;
static wm_state *expected, *map;
static int64_t pause;

static int64_t below(model *own, uint64_t limit) {
    own->random = own->random * 6364136223846793005 + 1442695040888963407;
    return (int64_t)((own->random >> 33) % limit);
}

static void change(wm_context *cx, model *own) {
    int64_t key = below(own, KEYS);
    own->values[key] = below(own, 4) ? 1 + below(own, 1000) : 0;
    if (below(own, 1500) == 0) {
        wm_map_clear(cx, map);
        memset(own->values, 0, sizeof own->values);
    } else if (own->values[key]) {
        wm_map_put(cx, map, wm_int64_key(key), WM_BYTES_OF(own->values[key]));
    } else {
        wm_map_remove(cx, map, wm_int64_key(key));
    }
}

/// Reads one entry and a range, and changes the map under the cursor.
static void compare_map(wm_context *cx, model *own) {
    int64_t start = below(own, KEYS / 2), end = below(own, KEYS + 1);
    bool reverse = below(own, 2);
    assert(wm_map_get(cx, map, wm_int64_key(start), NULL) == (own->values[start] != 0));
    wm_cursor *cursor = wm_map_range(cx, map, (wm_range){wm_int64_key(start), wm_int64_key(end), reverse});
    for (int64_t at = reverse ? end - 1 : start; at >= start && at < end; at += reverse ? -1 : 1) {
        wm_bytes key, value;
        if (own->values[at]) {
            assert(wm_cursor_next(cursor, &key, &value));
            assert(wm_take_int64_key(&key) == at && wm_compare(value, WM_BYTES_OF(own->values[at])) == 0);
            if (below(own, 8) == 0) {
                change(cx, own);
            }
        }
    }
    assert(!wm_cursor_next(cursor, NULL, NULL));
    for (int changes = 0; changes < 12; changes++) {
        change(cx, own);
    }
}

static void check_json(void) {
    wm_json json = {wm_text(" { \"a\\\"\" : [1, {\"b\": \"]}\"}, []] , \"s\":\"\\u00e9\\ud83d\\ude00\\n\\\\\\ud800\","
                            "\"least\":-9223372036854775808,\"over\":9223372036854775808,\"f\":1.5e2,\"t\":true} ")};
    wm_json item = {0};
    int count = 0;
    while (wm_json_next(wm_json_get(json, "a\""), NULL, &item)) {
        count++;
    }
    wm_bytes string;
    int64_t whole;
    double real;
    bool flag;
    assert(count == 3 && wm_json_kind_of(wm_json_get(json, "b")) == WM_JSON_MISSING);
    assert(wm_json_to_string(wm_json_get(json, "s"), &string) && wm_equals(string, "é😀\n\\\uFFFD"));
    assert(wm_json_to_int64(wm_json_get(json, "least"), &whole) && whole == INT64_MIN);
    assert(!wm_json_to_int64(wm_json_get(json, "over"), &whole) && !wm_json_to_int64(wm_json_get(json, "f"), &whole));
    assert(wm_json_to_float64(wm_json_get(json, "f"), &real) && real == 150);
    assert(wm_json_to_bool(wm_json_get(json, "t"), &flag) && flag);
    assert(pause == 5400001500);
}

static void check_keys(void) {
    wm_buffer key = {0};
    wm_append(&key, wm_string_key(wm_span("a\0b", 3)));
    wm_append(&key, wm_float64_key(-2));
    wm_bytes bytes = wm_contents(&key);
    assert(wm_compare(bytes, wm_span("a\0\377b\0\0\77\377\377\377\377\377\377\377", 14)) == 0);
    assert(wm_compare(wm_take_string_key(&bytes), wm_span("a\0b", 3)) == 0 && wm_take_float64_key(&bytes) == -2);
}

static wm_status process(wm_context *cx) {
    wm_bytes name = wm_get_string(cx, action);
    if (wm_equals(name, "map")) {
        for (int64_t round = 0; round < wm_get_int64(cx, number); round++) {
            compare_map(cx, WM_VALUE(cx, expected, model));
        }
    } else if (wm_equals(name, "encodings")) {
        check_json();
        check_keys();
    } else if (wm_equals(name, "out of order")) {
        wm_out first = wm_emit(cx), second = wm_emit(cx);
        wm_set_string(second, text, wm_text("second"));
        wm_set_string(first, text, wm_text("replaced"));
        wm_set_string(first, text, wm_text("first"));
    } else if (wm_equals(name, "price")) {
        wm_set_decimal(wm_emit(cx), price, wm_get_int64(cx, number));
    } else if (wm_equals(name, "misread")) {
        wm_get_float64(cx, number);
    } else if (wm_equals(name, "miswrite")) {
        wm_set_int64(wm_emit(cx), text, 1);
    } else if (wm_equals(name, "not text")) {
        wm_set_string(wm_emit(cx), text, wm_text("\xC3("));
    } else if (wm_equals(name, "garble")) {
        return wm_fail("é\xC3(%5000s", "");
    } else if (wm_equals(name, "print")) {
        printf("printed %.2f\n", 0.5);
    } else {
        return WM_FAILED;
    }
    return WM_OK;
}

static wm_status setup(wm_setup *step) {
    pause = wm_config_duration(step, "pause");
    action = wm_reads(step, "do", WM_STRING);
    number = wm_reads(step, "n", WM_INT64);
    text = wm_gives(step, "text", WM_STRING);
    price = wm_gives(step, "price", WM_DECIMAL(3, 1));
    expected = wm_stores_value(step, "model", sizeof(model));
    map = wm_stores_map(step, "map");
    return WM_OK;
}

WASMILL_OPERATOR(setup, process);
