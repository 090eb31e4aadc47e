#include "echo.h"

static wm_status process(wm_context *cx) {
    if (!wm_is_null(cx, i) && wm_get_int64(cx, i) == 0) {
        return WM_OK;
    }
    wm_out out = wm_emit(cx);
    if (!wm_is_null(cx, i)) {
        wm_set_int64(out, i2, -1 - wm_get_int64(cx, i));
    }
    if (!wm_is_null(cx, f)) {
        wm_set_float64(out, f2, -wm_get_float64(cx, f));
    }
    if (!wm_is_null(cx, t)) {
        wm_set_timestamp(out, t2, wm_get_timestamp(cx, t) + 1);
    }
    echo_cells(cx, out);
    return WM_OK;
}

WASMILL_OPERATOR(setup, process);
