// Column types, as a job file spells them.
#include <stdio.h>
#include <stdlib.h>

#include "runtime.h"

static const char *const NAMES[] = {"any",     "bool",   "int64", "float64", "timestamp",
                                    "decimal", "string", "bytes", "json"};

wm_type wmi_parse_type(wm_bytes name) {
    static const char decimal[] = "decimal(";
    char *text = wmi_duplicate(name);
    if (strncmp(text, decimal, sizeof decimal - 1) == 0) {
        wm_type precision = (wm_type)strtoul(text + sizeof decimal - 1, &text, 10);
        return WM_DECIMAL(precision, (wm_type)strtoul(text + 1, NULL, 10));
    }
    for (wm_type type = WM_BOOL; type <= WM_JSON; type++) {
        if (wm_equals(name, NAMES[type])) {
            return type;
        }
    }
    return WM_ANY;
}

const char *wmi_type_name(wm_type type) {
    if (type <= WM_JSON) {
        return NAMES[type];
    }
    if (WMI_KIND(type) != WM_ANY_DECIMAL) {
        return "unknown";
    }
    char name[32];
    snprintf(name, sizeof name, "decimal(%u,%u)", type >> 8 & 0xFF, type >> 16);
    return wmi_duplicate(wm_text(name));
}

size_t wmi_cell_size(wm_type type) { return type == WM_BOOL ? 1 : WMI_KIND(type) == WM_ANY_DECIMAL ? 16 : 8; }
