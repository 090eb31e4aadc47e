// Buffers, and the encodings of values and map keys that all SDKs share.
#include "runtime.h"

static const uint64_t SIGN = 1ULL << 63;

int wm_compare(wm_bytes left, wm_bytes right) {
    size_t shared = left.size < right.size ? left.size : right.size;
    int order = shared ? memcmp(left.data, right.data, shared) : 0;
    return order ? order : (left.size > right.size) - (left.size < right.size);
}

void wm_append(wm_buffer *buffer, wm_bytes bytes) {
    if (WMI_RARELY(bytes.size > buffer->capacity - buffer->size)) {
        size_t capacity = buffer->capacity + (bytes.size > buffer->capacity ? bytes.size : buffer->capacity);
        capacity = capacity < bytes.size ? SIZE_MAX : capacity < 32 ? 32 : capacity;
        char *grown = wmi_allocate(1, capacity);
        wmi_copy(grown, buffer->data, buffer->size);
        buffer->data = grown;
        buffer->capacity = capacity;
    }
    wmi_copy(buffer->data + buffer->size, bytes.data, bytes.size);
    buffer->size += bytes.size;
}

/// Empty if there are too few.
static wm_bytes take_span(wm_bytes *from, size_t size) {
    if (from->size < size) {
        wm_fail("stored bytes end early: %zu are wanted, and %zu are left", size, from->size);
        size = 0;
    }
    wm_bytes taken = wm_span(from->data, size);
    *from = wm_span(from->data + size, from->size - size);
    return taken;
}

void wm_take(wm_bytes *from, void *into, size_t size) {
    wm_bytes taken = take_span(from, size);
    if (taken.size == size) {
        wmi_copy(into, taken.data, size);
    } else {
        memset(into, 0, size);
    }
}

wm_bytes wm_string_value(wm_bytes text) {
    wm_buffer value = {0};
    uint32_t count = (uint32_t)text.size;
    wm_append(&value, WM_BYTES_OF(count));
    wm_append(&value, text);
    return wm_contents(&value);
}

wm_bytes wm_take_string_value(wm_bytes *from) {
    uint32_t count;
    wm_take(from, &count, sizeof count);
    return take_span(from, count);
}

static wm_bytes big_endian(uint64_t bits) {
    uint64_t *key = wmi_allocate(1, sizeof bits);
    *key = __builtin_bswap64(bits);
    return wm_span(key, sizeof bits);
}

static uint64_t take_big_endian(wm_bytes *from) {
    uint64_t bits;
    wm_take(from, &bits, sizeof bits);
    return __builtin_bswap64(bits);
}

wm_bytes wm_int64_key(int64_t value) { return big_endian((uint64_t)value ^ SIGN); }

int64_t wm_take_int64_key(wm_bytes *from) { return (int64_t)(take_big_endian(from) ^ SIGN); }

wm_bytes wm_date_key(int32_t value) { return wm_span(big_endian((uint64_t)value << 32 ^ SIGN).data, sizeof value); }

int32_t wm_take_date_key(wm_bytes *from) {
    uint32_t bits;
    wm_take(from, &bits, sizeof bits);
    return (int32_t)(__builtin_bswap32(bits) ^ SIGN >> 32);
}

wm_bytes wm_float64_key(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return big_endian(bits & SIGN ? ~bits : bits ^ SIGN);
}

double wm_take_float64_key(wm_bytes *from) {
    uint64_t bits = take_big_endian(from);
    bits = bits & SIGN ? bits ^ SIGN : ~bits;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

wm_bytes wm_string_key(wm_bytes text) {
    char *key = wmi_allocate(2, text.size + 1);
    size_t size = 0;
    for (size_t at = 0; at < text.size; at++) {
        key[size++] = text.data[at];
        if (text.data[at] == 0) {
            key[size++] = (char)0xFF;
        }
    }
    key[size] = key[size + 1] = 0;
    return wm_span(key, size + 2);
}

wm_bytes wm_take_string_key(wm_bytes *from) {
    char *text = wmi_allocate(1, from->size);
    size_t size = 0;
    for (size_t at = 0; at + 1 < from->size; at++) {
        text[size] = from->data[at];
        if (text[size] == 0 && from->data[++at] == 0) {
            take_span(from, at + 1);
            return wm_span(text, size);
        }
        size++;
    }
    wm_fail("a stored key is not a string");
    return wm_span("", 0);
}
