// The beginning and end of a call, and all that is reported to the host: failures, logs and metrics.
#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime.h"

enum { MESSAGE_BYTES = 4096 };

wmi_call_info wmi_call;
static char failure_text[MESSAGE_BYTES];
static wire_string_t failure_message;

/// The length of the UTF-8 sequence that starts `text`, or 0 if it is not well formed.
static size_t sequence_length(const uint8_t *text, size_t size) {
    uint8_t first = text[0];
    size_t length = first < 0x80 ? 1 : first < 0xC2 ? 0 : first < 0xE0 ? 2 : first < 0xF0 ? 3 : first < 0xF5 ? 4 : 0;
    uint8_t least = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
    uint8_t most = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
    for (size_t at = 1; at < length; at++, least = 0x80, most = 0xBF) {
        if (at == size || text[at] < least || text[at] > most) {
            return 0;
        }
    }
    return length;
}

size_t wmi_utf8_prefix(wm_bytes text) {
    const uint8_t *bytes = (const uint8_t *)text.data;
    size_t at = 0;
    while (at < text.size) {
        uint64_t eight = UINT64_MAX;
        if (text.size - at >= sizeof eight) {
            memcpy(&eight, bytes + at, sizeof eight);
        }
        size_t length = eight & 0x8080808080808080 ? sequence_length(bytes + at, text.size - at) : sizeof eight;
        if (length == 0) {
            break;
        }
        at += length;
    }
    return at;
}

/// The host traps on a string that is not UTF-8, which a message may be once it is cut short or quotes bytes.
static wire_string_t format_message(char text[MESSAGE_BYTES], const char *format, va_list arguments) {
    if (vsnprintf(text, MESSAGE_BYTES, format, arguments) < 0) {
        snprintf(text, MESSAGE_BYTES, "%s", format);
    }
    size_t size = strlen(text);
    for (size_t at = 0; (at += wmi_utf8_prefix(wm_span(text + at, size - at))) < size;) {
        text[at] = '?';
    }
    return wmi_string(text);
}

int wmi_fail(const char *format, ...) {
    if (!wmi_call.failed) {
        va_list arguments;
        va_start(arguments, format);
        failure_message = format_message(failure_text, format, arguments);
        va_end(arguments);
        wmi_call.failed = true;
    }
    return 0;
}

wire_string_t wmi_failure_message(void) {
    if (!wmi_call.failed || failure_message.ptr) {
        return failure_message;
    }
    wmi_call.failed = false;
    switch (wmi_call.fault) {
    case WMI_BAD_READ:
        wmi_fail_read(wmi_call.fault_subject, wmi_call.fault_wanted);
        break;
    case WMI_BAD_INDEX:
        wm_fail("column `%s` has no item %u", ((const wm_column *)wmi_call.fault_subject)->info.name,
                wmi_call.fault_wanted);
        break;
    case WMI_BAD_MEMBER:
        wm_fail("column `%s` is read from a struct that it is no field of",
                ((const wm_column *)wmi_call.fault_subject)->info.name);
        break;
    case WMI_BAD_WRITE:
        wmi_fail_write(wmi_call.fault_subject, wmi_call.fault_wanted >> 8, WMI_KIND(wmi_call.fault_wanted));
        break;
    case WMI_NO_KEY:
        wmi_require_key(WMI_NO_SLOT);
        break;
    case WMI_NO_TIME:
        wm_fail("the row has no event time; call `wm_reads_time` in `setup`, and give its source `event-time`");
        break;
    case WMI_NO_FAULT:
        wm_fail("the operator returned a failure without calling `wm_fail`");
        break;
    }
    return failure_message;
}

void wm_log(wm_level level, const char *format, ...) {
    char text[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    wire_string_t message = format_message(text, format, arguments);
    va_end(arguments);
    wire_log((wire_level_t)level, &message);
}

void wm_gauge(const char *name, double value) {
    wire_string_t text = wmi_string(name);
    wire_gauge(&text, value);
}

static void last_words(const char *format, ...) {
    char text[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    wire_string_t message = format_message(text, format, arguments);
    va_end(arguments);
    wire_panicked(&message);
}

/// Replaces the C library's, whose message would reach only the log.
_Noreturn void __assert_fail(const char *condition, const char *file, int line, const char *function) {
    last_words("%s:%d: %s: assertion failed: %s", file, line, function, condition);
    __builtin_trap();
}

/// The message of a `wm_fail` that came before is likely to say why.
_Noreturn void abort(void) {
    last_words("%s", wmi_call.failed ? (const char *)wmi_failure_message().ptr : "the operator called `abort`");
    __builtin_trap();
}

void wmi_begin(uint32_t count) {
    wmi_enter();
    failure_message = (wire_string_t){0};
    wmi_call = (wmi_call_info){.count = count, .watermark = INT64_MIN};
}

void wmi_run_rows(bool (*run)(void)) {
    wm_context *cx = &wmi_call.cx;
    cx->row = 0;
    while (!wmi_call.failed) {
        if (cx->emitted == cx->capacity) {
            wmi_grow_main(cx->emitted);
        }
        if (!run() || cx->row == wmi_call.count) {
            return;
        }
        cx->blames = wmi_call.failed;
    }
}

void wmi_blame(uint32_t row) {
    wmi_call.cx.row = row;
    wmi_call.cx.blames = true;
}

bool wmi_end(wire_failure_t *failure) {
    for (size_t index = 0; index < wmi_module.counters.len; index++) {
        wm_counter *counter = wmi_module.counters.ptr[index];
        if (counter->amount && !wmi_call.failed) {
            wire_string_t name = wmi_string(counter->name);
            wire_count(&name, counter->amount);
        }
        counter->amount = 0;
    }
    *failure = (wire_failure_t){wmi_failure_message(), {wmi_call.cx.blames, wmi_call.cx.row}};
    wmi_leave();
    return !wmi_call.failed;
}
