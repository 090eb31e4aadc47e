// Scratch memory, which holds a call's arguments, work and results and is reused whole by the next call.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime.h"

enum { ALIGNMENT = 16, LEAST_CHUNK_BYTES = 16 << 10, MOST_SPARE_BYTES = 4 << 20, MOST_BYTES = 1 << 30 };

typedef struct chunk {
    struct chunk *earlier;
    size_t size;
    _Alignas(ALIGNMENT) char bytes[];
} chunk;

static chunk *latest;
static size_t used;
static size_t total;
/// No export is running, and one has run.
static bool between_calls;
/// Scratch memory still holds the last call's results.
static bool stale;
bool wmi_expects_answer;

static void add_chunk(size_t size) {
    chunk *added = malloc(sizeof(chunk) + size);
    if (!added) {
        __builtin_trap();
    }
    *added = (chunk){latest, size};
    latest = added;
    used = 0;
    total += size;
}

/// Leaves one chunk that would have held the whole of the last call, so that a steady stream never calls `malloc`.
static void recycle(void) {
    stale = false;
    used = 0;
    if (latest && latest->earlier) {
        size_t size = total;
        while (latest) {
            chunk *earlier = latest->earlier;
            free(latest);
            latest = earlier;
        }
        total = 0;
        // A larger one might not fit where the pieces were, and so double the memory for the sake of one call.
        add_chunk(size < MOST_SPARE_BYTES ? size : MOST_SPARE_BYTES);
    }
}

void *wmi_allocate(size_t count, size_t size) {
    uint64_t bytes = ((uint64_t)count * size + ALIGNMENT - 1) & -(uint64_t)ALIGNMENT;
    if (WMI_RARELY(!latest || bytes > latest->size - used)) {
        if (bytes > MOST_BYTES) {
            wire_string_t message = wmi_string("one piece of scratch memory holds at most 1 GiB");
            wire_panicked(&message);
            __builtin_trap();
        }
        size_t spare = total < LEAST_CHUNK_BYTES  ? LEAST_CHUNK_BYTES
                       : total < MOST_SPARE_BYTES ? total
                                                  : MOST_SPARE_BYTES;
        add_chunk(bytes > spare ? (size_t)bytes : spare);
    }
    used += (size_t)bytes;
    return latest->bytes + used - bytes;
}

void *wmi_zeroed(size_t count, size_t size) {
    void *memory = wmi_allocate(count, size);
    return memset(memory, 0, count * size);
}

void *wm_scratch(size_t size) { return wmi_zeroed(1, size); }

void *wmi_make_room(void *items, size_t count, size_t size) {
    // The capacity is the next power of two, so it needs no member.
    if (count & (count - 1)) {
        return items;
    }
    char *grown = wmi_zeroed(count ? count * 2 : 1, size);
    wmi_copy(grown, items, count * size);
    return grown;
}

char *wmi_duplicate(wm_bytes bytes) {
    char *copy = wmi_allocate(1, bytes.size + 1);
    wmi_copy(copy, bytes.data, bytes.size);
    copy[bytes.size] = 0;
    return copy;
}

const char *wmi_formatted(const char *format, ...) {
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    char *text = wmi_allocate(1, size);
    vsnprintf(text, size, format, again);
    va_end(again);
    va_end(arguments);
    return text;
}

void wmi_enter(void) {
    if (stale) {
        recycle();
    }
    between_calls = false;
}

void wmi_leave(void) { between_calls = stale = true; }

void wmi_keep_scratch(void) {
    latest = NULL;
    total = 0;
}

/// The host allocates arguments and answers here. So does the WASI adapter, for memory that it keeps.
static void *allocate_for_host(void *old, size_t size) {
    if (old || !(between_calls || wmi_expects_answer)) {
        return realloc(old, size);
    }
    if (stale) {
        recycle();
    }
    return wmi_allocate(1, size);
}

// The generated bindings, made to use scratch memory.
#define realloc allocate_for_host
#define free(memory) ((void)(memory))
#pragma clang diagnostic ignored "-Wunused-parameter"
#include "wire.c"

/// The bindings ask for an object file that holds the world, but `wasmill build` embeds that itself.
void __component_type_object_force_link_wire(void) {}
