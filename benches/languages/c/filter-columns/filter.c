// The sample `threshold`, on the column API.
#include "../../../../samples/c/threshold/bound.h"

static wm_status process(wm_context *cx) {
    size_t count = wm_row_count(cx);
    bool *keep = wm_scratch(count);
    if (is_float) {
        const double *values = wm_float64s(column);
        for (size_t row = 0; row < count; row++) {
            keep[row] = values[row] > float_bound;
        }
    } else if (some_int_passes) {
        const int64_t *values = wm_int64s(column);
        for (size_t row = 0; row < count; row++) {
            keep[row] = values[row] >= least_int;
        }
    }
    const bool *nulls = wm_nulls(column);
    for (size_t row = 0; nulls && row < count; row++) {
        keep[row] &= !nulls[row];
    }
    wm_emit_where(cx, keep);
    return WM_OK;
}

WASMILL_COLUMN_OPERATOR(setup, process);
