// What `echo` and `echo-columns` share.
#include <wasmill.h>

static const wm_column *b, *i, *f, *d, *t, *s, *y, *j;
static const wm_field *b2, *i2, *f2, *d2, *t2, *s2, *chars, *y2, *j2;

static wm_status setup(wm_setup *step) {
    wm_config(step, "case");
    b = wm_reads(step, "b", WM_BOOL);
    i = wm_reads(step, "i", WM_INT64);
    f = wm_reads(step, "f", WM_FLOAT64);
    d = wm_reads(step, "d", WM_DECIMAL(38, 4));
    t = wm_reads(step, "t", WM_TIMESTAMP);
    s = wm_reads(step, "s", WM_STRING);
    y = wm_reads(step, "y", WM_BYTES);
    j = wm_reads(step, "j", WM_JSON);
    b2 = wm_gives(step, "b2", WM_BOOL);
    i2 = wm_gives(step, "i2", WM_INT64);
    f2 = wm_gives(step, "f2", WM_FLOAT64);
    d2 = wm_gives(step, "d2", WM_DECIMAL(38, 4));
    t2 = wm_gives(step, "t2", WM_TIMESTAMP);
    s2 = wm_gives(step, "s2", WM_STRING);
    chars = wm_gives(step, "chars", WM_INT64);
    y2 = wm_gives(step, "y2", WM_BYTES);
    j2 = wm_gives(step, "j2", WM_JSON);
    return WM_OK;
}

/// Sets the fields whose types have no whole-column form.
static void echo_cells(const wm_context *cx, wm_out out) {
    if (!wm_is_null(cx, b)) {
        wm_set_bool(out, b2, !wm_get_bool(cx, b));
    }
    if (!wm_is_null(cx, d)) {
        wm_set_decimal(out, d2, -wm_get_decimal(cx, d));
    }
    if (!wm_is_null(cx, s)) {
        wm_bytes text = wm_get_string(cx, s);
        int64_t points = 0;
        for (size_t at = 0; at < text.size; at++) {
            points += (text.data[at] & 0xC0) != 0x80;
        }
        wm_buffer longer = {0};
        wm_append(&longer, text);
        wm_append(&longer, wm_text("é"));
        wm_set_string(out, s2, wm_contents(&longer));
        wm_set_int64(out, chars, points);
    }
    if (!wm_is_null(cx, y)) {
        wm_bytes bytes = wm_get_bytes(cx, y);
        char *reversed = wm_scratch(bytes.size);
        for (size_t at = 0; at < bytes.size; at++) {
            reversed[at] = bytes.data[bytes.size - 1 - at];
        }
        wm_set_bytes(out, y2, wm_span(reversed, bytes.size));
    }
    if (!wm_is_null(cx, j)) {
        wm_set_json(out, j2, wm_get_json(cx, j));
    }
}
