// The step's config. Messages never quote a value, which may be a secret.
#include <ctype.h>

#include "runtime.h"

wm_json wm_config(wm_setup *setup, const char *key) {
    if (!key) {
        setup->takes_any_key = true;
        return setup->config;
    }
    *PUSH(setup->asked_keys) = wmi_duplicate(wm_text(key));
    return wm_json_get(setup->config, key);
}

bool wm_config_has(wm_setup *setup, const char *key) {
    return wm_json_kind_of(wm_config(setup, key)) != WM_JSON_MISSING;
}

static void require(wm_setup *setup, const char *key, bool is_right, const char *wanted) {
    if (is_right) {
        return;
    }
    if (wm_config_has(setup, key)) {
        wm_fail("config key `%s` must be %s", key, wanted);
    } else {
        wm_fail("config key `%s` is missing; it takes %s", key, wanted);
    }
}

bool wm_config_bool(wm_setup *setup, const char *key) {
    bool value = false;
    require(setup, key, wm_json_to_bool(wm_config(setup, key), &value), "true or false");
    return value;
}

int64_t wm_config_int64(wm_setup *setup, const char *key) {
    int64_t value = 0;
    require(setup, key, wm_json_to_int64(wm_config(setup, key), &value), "a whole number that fits int64");
    return value;
}

double wm_config_float64(wm_setup *setup, const char *key) {
    double value = 0;
    require(setup, key, wm_json_to_float64(wm_config(setup, key), &value), "a number");
    return value;
}

const char *wm_config_string(wm_setup *setup, const char *key) {
    wm_bytes value = wm_text("");
    bool is_string = wm_json_to_string(wm_config(setup, key), &value);
    require(setup, key, is_string, "a string");
    require(setup, key, strlen(value.data) == value.size, "a string without a zero byte");
    return value.data;
}

/// Reads a unit and moves past it. Gives its microseconds, or 0.
static int64_t take_unit(const char **at) {
    static const struct {
        const char *name;
        int64_t micros;
    } units[] = {{"us", 1}, {"ms", 1000}, {"s", 1000000}, {"m", 60000000}, {"h", 3600000000}, {"d", 86400000000}};
    *at += strspn(*at, " ");
    wm_bytes name = wm_span(*at, strcspn(*at, " 0123456789"));
    *at += name.size;
    for (size_t index = 0; index < sizeof units / sizeof *units; index++) {
        if (wm_equals(name, units[index].name)) {
            return units[index].micros;
        }
    }
    return 0;
}

static bool parse_duration(const char *at, int64_t *micros) {
    // So many digits of the largest unit still fit 128 bits.
    enum { MOST_DIGITS = 27 };
    wm_int128 sum = 0;
    do {
        wm_int128 number = 0;
        wm_int128 divisor = 1;
        int digits = 0;
        at += strspn(at, " ");
        for (bool fraction = false; digits < MOST_DIGITS && (isdigit((uint8_t)*at) || (*at == '.' && !fraction));
             at++) {
            if (*at == '.') {
                fraction = true;
            } else {
                number = number * 10 + (*at - '0');
                divisor *= fraction ? 10 : 1;
                digits++;
            }
        }
        int64_t unit = take_unit(&at);
        sum += number * unit / divisor;
        if (digits == 0 || unit == 0 || number * unit % divisor != 0 || sum > INT64_MAX) {
            return false;
        }
    } while (at[strspn(at, " ")]);
    *micros = (int64_t)sum;
    return true;
}

int64_t wm_config_duration(wm_setup *setup, const char *key) {
    wm_bytes text;
    int64_t micros = 0;
    require(setup, key, wm_json_to_string(wm_config(setup, key), &text) && parse_duration(text.data, &micros),
            "a duration of whole microseconds: a number and a unit (us, ms, s, m, h or d), as in \"1h30m\"");
    return micros;
}

void wmi_refuse_unknown_keys(wm_setup *setup) {
    wm_bytes key;
    wm_json value = {0};
    while (!setup->takes_any_key && wm_json_next(setup->config, &key, &value)) {
        bool asked = false;
        for (size_t index = 0; index < setup->asked_keys.len; index++) {
            asked |= wm_equals(key, setup->asked_keys.ptr[index]);
        }
        if (!asked) {
            wm_fail("config key `%.*s` is unknown to the operator", WM_PRINT(key));
        }
    }
}
