// Keeps the rows whose `column`, an int64 or a float64, is greater than `above`. Drops nulls.
#include "bound.h"

static wm_status process(wm_context *cx) {
    if (wm_is_null(cx, column)) {
        return WM_OK;
    }
    if (is_float) {
        wm_emit_if(cx, wm_get_float64(cx, column) > float_bound);
    } else {
        wm_emit_if(cx, (wm_get_int64(cx, column) >= least_int) & some_int_passes);
    }
    return WM_OK;
}

WASMILL_OPERATOR(setup, process);
