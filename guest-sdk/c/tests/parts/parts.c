// What the conformance suite does not reach of dates, lists and structs. parts.test.toml has the outcomes.
#include <assert.h>
#include <wasmill.h>

static const wm_column *action, *day, *sizes, *size, *box, *width, *depth;
static const wm_field *next, *lines, *line, *name, *marks, *mark;

/// Fills two rows' lists in turn, and their inner lists backwards.
static void interleave(wm_context *cx) {
    wm_out rows[] = {wm_emit(cx), wm_emit(cx), wm_emit(cx)}, added[4];
    for (size_t index = 0; index < 4; index++) {
        added[index] = wm_set_struct(wm_add_item(rows[1 - index % 2], lines), line);
        wm_set_string(added[index], name, wm_span(&"abcd"[index], 1));
    }
    for (int64_t count = 0; count < 7; count++) {
        wm_set_int64(wm_add_item(added[3 - count % 3], marks), mark, count);
    }
    wm_add_item(rows[2], lines);
    wm_set_null(rows[2], lines);
}

/// Its inner outputs grow many times.
static void overflow(wm_context *cx) {
    wm_out out = wm_emit(cx), first = wm_set_struct(wm_add_item(out, lines), line);
    wm_out other = wm_emit(cx);
    for (int count = 0; count < 1000; count++) {
        wm_add_item(wm_set_struct(wm_add_item(other, lines), line), marks);
    }
    wm_set_null(other, lines);
    wm_set_string(first, name, wm_text("kept"));
}

static wm_status handle(wm_context *cx) {
    wm_bytes what = wm_get_string(cx, action);
    if (wm_equals(what, "interleave")) {
        interleave(cx);
    } else if (wm_equals(what, "overflow")) {
        overflow(cx);
    } else if (wm_equals(what, "keys")) {
        wm_bytes key = wm_date_key(-2);
        assert(wm_compare(key, wm_span("\x7f\xff\xff\xfe", 4)) == 0 && wm_take_date_key(&key) == -2);
    } else if (wm_equals(what, "second")) {
        wm_cell_int64(wm_item(wm_get_cell(cx, sizes), 1));
    } else if (wm_equals(what, "width")) {
        wm_cell_int64(wm_member(wm_get_cell(cx, box), width));
    } else if (wm_equals(what, "by row")) {
        wm_get_int64(cx, size);
    } else if (wm_equals(what, "stranger")) {
        wm_member(wm_get_cell(cx, box), depth);
    } else if (wm_equals(what, "misplace")) {
        wm_set_string(wm_add_item(wm_emit(cx), lines), name, wm_text(""));
    } else if (wm_equals(what, "stamp")) {
        wm_set_time(wm_add_item(wm_emit(cx), lines), 0);
    }
    return WM_OK;
}

static wm_status process(wm_context *cx) {
    if (wm_row_count(cx) > 0 && wm_nulls(action)) {
        size_t count = wm_emit_where(cx, NULL);
        int32_t *days = wm_fill_dates(cx, next);
        for (size_t row = 0; row < count; row++) {
            days[row] = wm_dates(day)[row] + 1;
        }
        return WM_OK;
    }
    for (size_t row = 0; wm_seek(cx, row); row++) {
        handle(cx);
    }
    return WM_OK;
}

static wm_status setup(wm_setup *step) {
    wm_bytes fault = wm_text(wm_config_string(step, "fault"));
    action = wm_reads(step, "do", WM_STRING);
    day = wm_reads(step, "day", WM_DATE);
    sizes = wm_reads(step, "sizes", WM_LIST);
    size = wm_reads_items(sizes, wm_equals(fault, "item") ? WM_DATE : WM_INT64);
    box = wm_reads(step, "box", WM_STRUCT);
    width = wm_reads_field(box, wm_equals(fault, "field") ? "height" : "width", WM_INT64);
    depth = wm_reads_field(wm_reads_field(box, "in\\side", WM_ANY), "depth", WM_INT64);
    next = wm_gives(step, "next", WM_DATE);
    lines = wm_gives(step, "lines", WM_LIST);
    line = wm_gives_items(lines, WM_STRUCT);
    name = wm_gives_field(line, "name", WM_STRING);
    marks = wm_gives_field(line, "marks", WM_LIST);
    if (!wm_equals(fault, "bare")) {
        mark = wm_gives_items(wm_equals(fault, "plain") ? name : marks, WM_INT64);
    }
    return WM_OK;
}

WASMILL_COLUMN_OPERATOR(setup, process);
