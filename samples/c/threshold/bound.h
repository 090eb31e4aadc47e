// The config's `column` and `above`, in a form that compares exactly whichever kind of number each is.
#include <math.h>
#include <wasmill.h>

static const wm_column *column;
static bool is_float;
/// A float64 passes if it is greater than this.
static double float_bound;
/// An int64 passes if it is at least this, unless none can.
static int64_t least_int;
static bool some_int_passes;

static wm_status setup(wm_setup *step) {
    const char *name = wm_config_string(step, "column");
    float_bound = wm_config_float64(step, "above");
    wm_int128 least = (wm_int128)floor(fmax(fmin(float_bound, 0x1p64), -0x1p64)) + 1;
    int64_t whole;
    if (wm_json_to_int64(wm_config(step, "above"), &whole)) {
        least = (wm_int128)whole + 1;
        // A large one may have been rounded up.
        float_bound = (wm_int128)float_bound > whole ? nextafter(float_bound, -INFINITY) : float_bound;
    }
    some_int_passes = least <= INT64_MAX;
    least_int = least < INT64_MIN ? INT64_MIN : (int64_t)least;

    column = wm_reads(step, name, WM_ANY);
    is_float = wm_type_of(column) == WM_FLOAT64;
    // A retraction passes exactly when the row that it withdraws did.
    wm_takes_retractions(step);
    return is_float || wm_type_of(column) == WM_INT64 ? WM_OK : wm_fail("column `%s` must be int64 or float64", name);
}
