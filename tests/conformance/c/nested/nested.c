// Dates, lists and structs.
#include <wasmill.h>

/// A column or a part of one that is read, and the one of the same type that is given.
typedef struct pair {
    const wm_column *in;
    const wm_field *out;
} pair;

static const wm_column *day, *due, *copies, *strict, *strict_n;
static const wm_field *next, *latest, *total, *sum;
static pair tags, tag, grid, line, number;
static pair who, name, born, home, lat, ok;
static pair items, item, qty, price, at, raw, extra, flags, flag;
static wm_state *state;

static pair column(wm_setup *step, const char *read, const char *given, wm_type type) {
    return (pair){wm_reads(step, read, type), wm_gives(step, given, type)};
}

static pair items_of(pair list, wm_type type) {
    return (pair){wm_reads_items(list.in, type), wm_gives_items(list.out, type)};
}

static pair field_of(pair record, const char *field, wm_type type) {
    return (pair){wm_reads_field(record.in, field, type), wm_gives_field(record.out, field, type)};
}

static wm_status setup(wm_setup *step) {
    wm_config(step, "case");
    day = wm_reads_key(step, 0, WM_DATE);
    due = wm_reads(step, "due", WM_DATE);
    copies = wm_reads(step, "copies", WM_INT64);
    next = wm_gives(step, "next", WM_DATE);
    latest = wm_gives(step, "latest", WM_DATE);
    state = wm_stores_value(step, "state", sizeof(int32_t));
    wm_state_layout(state, "date");

    tags = column(step, "tags", "tags2", WM_LIST);
    tag = items_of(tags, WM_STRING);
    grid = column(step, "grid", "grid2", WM_LIST);
    line = items_of(grid, WM_LIST);
    number = items_of(line, WM_INT64);

    who = column(step, "who", "who2", WM_STRUCT);
    name = field_of(who, "name", WM_STRING);
    born = field_of(who, "born on", WM_DATE);
    home = field_of(who, "home", WM_STRUCT);
    lat = field_of(home, "lat", WM_FLOAT64);
    ok = field_of(home, "ok", WM_BOOL);

    items = column(step, "items", "items2", WM_LIST);
    item = items_of(items, WM_STRUCT);
    qty = field_of(item, "qty", WM_INT64);
    price = field_of(item, "price", WM_DECIMAL(10, 2));
    at = field_of(item, "at", WM_TIMESTAMP);
    raw = field_of(item, "raw", WM_BYTES);
    extra = field_of(item, "extra", WM_JSON);
    flags = field_of(item, "a \"b\", <c>: é", WM_LIST);
    flag = items_of(flags, WM_BOOL);
    total = wm_gives(step, "total", WM_INT64);

    strict = wm_reads(step, "strict", WM_LIST);
    strict_n = wm_reads_field(wm_reads_items(strict, WM_STRUCT), "n", WM_INT64);
    sum = wm_gives(step, "sum", WM_INT64);
    return WM_OK;
}

/// Runs the statement that follows with `cell` as the value, unless that is null.
#define WITH(cell, value) for (wm_cell cell = (value), *once = &cell; once && !wm_cell_is_null(cell); once = NULL)

static void give_tags(wm_cell list, wm_out out) {
    wm_set_list(out, tags.out);
    for (size_t index = wm_item_count(list); index-- > 0;) {
        wm_out added = wm_add_item(out, tags.out);
        WITH(text, wm_item(list, index)) { wm_set_string(added, tag.out, wm_cell_string(text)); }
    }
}

static void give_line(wm_cell list, wm_out out) {
    for (size_t index = 0; index < wm_item_count(list); index++) {
        wm_out added = wm_add_item(out, line.out);
        WITH(value, wm_item(list, index)) { wm_set_int64(added, number.out, wm_cell_int64(value)); }
    }
    wm_set_int64(wm_add_item(out, line.out), number.out, (int64_t)wm_item_count(list));
}

static void give_grid(wm_cell list, wm_out out) {
    wm_set_list(out, grid.out);
    for (size_t index = 0; index < wm_item_count(list); index++) {
        wm_out added = wm_add_item(out, grid.out);
        WITH(inner, wm_item(list, index)) { give_line(inner, added); }
    }
}

static void give_who(wm_cell record, wm_out out) {
    WITH(text, wm_member(record, name.in)) {
        wm_buffer longer = {0};
        wm_append(&longer, wm_cell_string(text));
        wm_append(&longer, wm_text("é"));
        wm_set_string(out, name.out, wm_contents(&longer));
    }
    WITH(date, wm_member(record, born.in)) { wm_set_date(out, born.out, wm_cell_date(date) + 1); }
    WITH(place, wm_member(record, home.in)) {
        wm_out inner = wm_set_struct(out, home.out);
        WITH(value, wm_member(place, lat.in)) { wm_set_float64(inner, lat.out, -wm_cell_float64(value)); }
        WITH(value, wm_member(place, ok.in)) { wm_set_bool(inner, ok.out, !wm_cell_bool(value)); }
    }
}

/// Returns the item's quantity.
static int64_t give_item(wm_cell record, wm_out out) {
    int64_t quantity = 0;
    WITH(value, wm_member(record, qty.in)) {
        quantity = wm_cell_int64(value);
        wm_set_int64(out, qty.out, -quantity);
    }
    WITH(value, wm_member(record, price.in)) { wm_set_decimal(out, price.out, -wm_cell_decimal(value)); }
    WITH(value, wm_member(record, at.in)) { wm_set_timestamp(out, at.out, wm_cell_timestamp(value)); }
    WITH(value, wm_member(record, raw.in)) { wm_set_bytes(out, raw.out, wm_cell_bytes(value)); }
    WITH(value, wm_member(record, extra.in)) { wm_set_json(out, extra.out, wm_cell_json(value)); }
    WITH(list, wm_member(record, flags.in)) {
        wm_set_list(out, flags.out);
        for (size_t index = 0; index < wm_item_count(list); index++) {
            wm_out added = wm_add_item(out, flags.out);
            WITH(value, wm_item(list, index)) { wm_set_bool(added, flag.out, wm_cell_bool(value)); }
        }
    }
    return quantity;
}

static void give_items(wm_cell list, wm_out out) {
    int64_t quantity = 0;
    wm_set_list(out, items.out);
    for (size_t index = 0; index < wm_item_count(list); index++) {
        wm_out added = wm_add_item(out, items.out);
        WITH(record, wm_item(list, index)) { quantity += give_item(record, wm_set_struct(added, item.out)); }
    }
    wm_set_int64(out, total, quantity);
}

static wm_status process(wm_context *cx) {
    int32_t *greatest = WM_VALUE(cx, state, int32_t);
    if (!wm_is_null(cx, due) && wm_get_date(cx, due) > *greatest) {
        *greatest = wm_get_date(cx, due);
    }
    int64_t strict_sum = 0;
    WITH(list, wm_get_cell(cx, strict)) {
        for (size_t index = 0; index < wm_item_count(list); index++) {
            strict_sum += wm_cell_int64(wm_member(wm_item(list, index), strict_n));
        }
    }
    for (int64_t left = wm_is_null(cx, copies) ? 1 : wm_get_int64(cx, copies); left > 0; left--) {
        wm_out out = wm_emit(cx);
        wm_set_date(out, latest, *greatest);
        if (!wm_is_null(cx, day)) {
            wm_set_date(out, next, wm_get_date(cx, day) + 1);
        }
        if (!wm_is_null(cx, strict)) {
            wm_set_int64(out, sum, strict_sum);
        }
        WITH(list, wm_get_cell(cx, tags.in)) { give_tags(list, out); }
        WITH(list, wm_get_cell(cx, grid.in)) { give_grid(list, out); }
        WITH(record, wm_get_cell(cx, who.in)) { give_who(record, wm_set_struct(out, who.out)); }
        WITH(list, wm_get_cell(cx, items.in)) { give_items(list, out); }
    }
    return WM_OK;
}

WASMILL_OPERATOR(setup, process);
