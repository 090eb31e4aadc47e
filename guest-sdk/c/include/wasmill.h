// Operators for wasmill, in C11 or C++17.
//
// An operator is a `setup` function, which declares what it reads, gives and stores, and a `process` function, which
// runs for each row. The host may replace the instance between any two batches, so globals hold only handles, config
// and caches.
//
// A function of the SDK that cannot do as asked calls `wm_fail` itself and returns something harmless, so its result
// needs no check. Memory that the SDK hands out lasts until the batch ends or, during `setup`, for good.
#ifndef WASMILL_H
#define WASMILL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WMI_INLINE static inline __attribute__((always_inline, unused))

#include "wasmill/values.h"

#include "wasmill/setup.h"

#include "wasmill/layouts.h"

#include "wasmill/rows.h"

#include "wasmill/nested.h"

#include "wasmill/inline.h"

#ifdef __cplusplus
}
#endif

// A module has exactly one of the next three lines. Each function returns a `wm_status`.

/// Exports `setup(wm_setup *)` and `process(wm_context *)`, which is compiled into the loop over a batch's rows.
#define WASMILL_OPERATOR(setup, process)                                                                               \
    WMI_EACH_ROW(wmi_exported_operator, process)                                                                       \
    WMI_SETUP(setup)

/// Exports `setup(wm_setup *)` and `process(wm_context *)`, which runs once for each batch.
#define WASMILL_COLUMN_OPERATOR(setup, process)                                                                        \
    bool wmi_exported_operator(void) { return wmi_whole_batch(process), false; }                                       \
    WMI_SETUP(setup)

/// Exports a window's aggregate, whose accumulator is the one value that `setup(wm_setup *)` stores.
/// `add(wm_context *)` adds a row to it, `merge(wm_context *, wm_bytes other)` adds another accumulator to it, and
/// `finish(wm_context *, wm_out)` sets the result's fields.
#define WASMILL_AGGREGATE(setup, add, merge, finish)                                                                   \
    WMI_EACH_ROW(wmi_exported_aggregate, add)                                                                          \
    wm_status wmi_exported_merge(wm_context *wmi_cx, wm_bytes wmi_other) { return merge(wmi_cx, wmi_other); }          \
    wm_status wmi_exported_finish(wm_context *wmi_cx, wm_out wmi_out) { return finish(wmi_cx, wmi_out); }              \
    WMI_SETUP(setup)

#endif
