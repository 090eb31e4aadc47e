// Part of <wasmill.h>: failures, telemetry, bytes and JSON.

typedef enum wm_status { WM_OK, WM_FAILED } wm_status;

/// Fails the current row, timer or migration, or refuses the job during `setup`. It takes what `printf`
/// does, and gives `WM_FAILED`. Only the first message is kept.
#define wm_fail(...) wmi_failed(wmi_fail(__VA_ARGS__))

__attribute__((cold, format(printf, 1, 2))) int wmi_fail(const char *format, ...);
/// Shows clang the result, so that it knows that the loop over rows ends here.
WMI_INLINE wm_status wmi_failed(int done) { return (void)done, WM_FAILED; }

typedef enum wm_level { WM_DEBUG, WM_INFO, WM_WARN, WM_ERROR } wm_level;

/// Logs at once, and again if the row is rerun.
__attribute__((format(printf, 2, 3))) void wm_log(wm_level level, const char *format, ...);
void wm_gauge(const char *name, double value);

/// A decimal times ten to the power of its scale.
__extension__ typedef __int128 wm_int128;

/// Adds a span to a time, both in microseconds, and stops at the ends of int64.
WMI_INLINE int64_t wm_time_add(int64_t time, int64_t span) {
    int64_t sum;
    return __builtin_add_overflow(time, span, &sum) ? (span < 0 ? INT64_MIN : INT64_MAX) : sum;
}

// Bytes

/// Borrowed text or bytes, with no terminating zero. Print them with `"%.*s", WM_PRINT(bytes)`.
typedef struct wm_bytes {
    const char *data;
    size_t size;
} wm_bytes;

#define WM_PRINT(bytes) (int)(bytes).size, (bytes).data
/// The bytes of a variable.
#define WM_BYTES_OF(variable) wm_span(&(variable), sizeof(variable))

WMI_INLINE wm_bytes wm_span(const void *data, size_t size) {
    wm_bytes bytes = {(const char *)data, size};
    return bytes;
}

WMI_INLINE wm_bytes wm_text(const char *text) { return wm_span(text, strlen(text)); }

/// Orders as `memcmp` does, with a prefix first.
int wm_compare(wm_bytes left, wm_bytes right);

WMI_INLINE bool wm_equals(wm_bytes bytes, const char *text) {
    return bytes.size == strlen(text) && (bytes.size == 0 || memcmp(bytes.data, text, bytes.size) == 0);
}

/// Zeroed memory, aligned for any type, that lasts until the batch ends. Do not free it.
void *wm_scratch(size_t size);

/// Bytes that grow in scratch memory. Start one as all zeros.
typedef struct wm_buffer {
    char *data;
    size_t size;
    size_t capacity;
} wm_buffer;

void wm_append(wm_buffer *buffer, wm_bytes bytes);
WMI_INLINE wm_bytes wm_contents(const wm_buffer *buffer) { return wm_span(buffer->data, buffer->size); }

/// Moves the first `size` bytes out of `from`.
void wm_take(wm_bytes *from, void *into, size_t size);

/// A string as other languages store one in a value or a tag: a count of 4 bytes, then the text.
wm_bytes wm_string_value(wm_bytes text);
wm_bytes wm_take_string_value(wm_bytes *from);

/// Map keys, whose bytes sort as their values do. Append several to a buffer for a compound key.
wm_bytes wm_int64_key(int64_t value);
wm_bytes wm_date_key(int32_t value);
wm_bytes wm_float64_key(double value);
wm_bytes wm_string_key(wm_bytes text);
int64_t wm_take_int64_key(wm_bytes *from);
int32_t wm_take_date_key(wm_bytes *from);
double wm_take_float64_key(wm_bytes *from);
wm_bytes wm_take_string_key(wm_bytes *from);

// JSON

/// The text of one valid JSON value, from the config or a `json` column. Empty text is a missing value.
typedef struct wm_json {
    wm_bytes text;
} wm_json;

typedef enum wm_json_kind {
    WM_JSON_MISSING,
    WM_JSON_NULL,
    WM_JSON_BOOL,
    WM_JSON_NUMBER,
    WM_JSON_STRING,
    WM_JSON_ARRAY,
    WM_JSON_OBJECT
} wm_json_kind;

wm_json_kind wm_json_kind_of(wm_json json);
/// An object's member. Missing if there is none, or if `object` is something else.
wm_json wm_json_get(wm_json object, const char *key);
/// Steps through an array or an object. Start `item` as all zeros. `key` may be NULL, and is empty in an array.
bool wm_json_next(wm_json container, wm_bytes *key, wm_json *item);

/// Each returns false, and fails nothing, if the value is of another kind or does not fit.
bool wm_json_to_bool(wm_json json, bool *value);
bool wm_json_to_int64(wm_json json, int64_t *value);
bool wm_json_to_float64(wm_json json, double *value);
/// The text is unescaped, and a zero follows it.
bool wm_json_to_string(wm_json json, wm_bytes *value);
