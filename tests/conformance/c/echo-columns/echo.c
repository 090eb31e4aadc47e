#include "../echo/echo.h"

static void carry_null(wm_out out, const wm_field *field, const bool *nulls, size_t row) {
    if (nulls && nulls[row]) {
        wm_set_null(out, field);
    }
}

static wm_status process(wm_context *cx) {
    const int64_t *ints = wm_int64s(i), *times = wm_int64s(t);
    const double *floats = wm_float64s(f);
    const bool *int_nulls = wm_nulls(i), *time_nulls = wm_nulls(t), *float_nulls = wm_nulls(f);
    bool *keep = wm_scratch(wm_row_count(cx));
    for (size_t row = 0; row < wm_row_count(cx); row++) {
        keep[row] = ints[row] != 0 || (int_nulls && int_nulls[row]);
    }
    wm_emit_where(cx, keep);
    int64_t *new_ints = wm_fill_int64s(cx, i2), *new_times = wm_fill_int64s(cx, t2);
    double *new_floats = wm_fill_float64s(cx, f2);
    for (size_t row = 0, index = 0; wm_seek(cx, row); row++) {
        if (keep[row]) {
            new_ints[index] = -1 - ints[row];
            new_floats[index] = -floats[row];
            new_times[index] = wm_time_add(times[row], 1);
            wm_out out = wm_emitted(cx, index++);
            carry_null(out, i2, int_nulls, row);
            carry_null(out, f2, float_nulls, row);
            carry_null(out, t2, time_nulls, row);
            echo_cells(cx, out);
        }
    }
    return WM_OK;
}

WASMILL_COLUMN_OPERATOR(setup, process);
