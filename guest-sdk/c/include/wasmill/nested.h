// Part of <wasmill.h>: lists and structs. Declare the column as `WM_LIST` or `WM_STRUCT`, and then its parts.

// In `setup`

/// The items of a list that is read. They are checked as a column is, and may be lists or structs in turn.
const wm_column *wm_reads_items(const wm_column *list, wm_type type);
/// Likewise one field of a struct. The struct may have others.
const wm_column *wm_reads_field(const wm_column *record, const char *name, wm_type type);
/// Says what a list that is given holds. Each list needs one such call.
const wm_field *wm_gives_items(const wm_field *list, wm_type type);
/// Adds a field to a struct that is given. Each struct needs at least one.
const wm_field *wm_gives_field(const wm_field *record, const char *name, wm_type type);

// Reading. A null, a value of another type, or an index past the end fails the row.

/// One value of a column, a list or a struct, which may be null. Its members are private.
typedef struct wm_cell {
    const wm_column *column;
    uint32_t index;
} wm_cell;

/// The row's value of a column.
WMI_INLINE wm_cell wm_get_cell(const wm_context *cx, const wm_column *column);
WMI_INLINE bool wm_cell_is_null(wm_cell cell);

WMI_INLINE size_t wm_item_count(wm_cell list);
WMI_INLINE wm_cell wm_item(wm_cell list, size_t index);
/// `field` is from `wm_reads_field`.
WMI_INLINE wm_cell wm_member(wm_cell record, const wm_column *field);

WMI_INLINE bool wm_cell_bool(wm_cell cell);
WMI_INLINE int64_t wm_cell_int64(wm_cell cell);
WMI_INLINE double wm_cell_float64(wm_cell cell);
WMI_INLINE int64_t wm_cell_timestamp(wm_cell cell);
WMI_INLINE int32_t wm_cell_date(wm_cell cell);
WMI_INLINE wm_int128 wm_cell_decimal(wm_cell cell);
WMI_INLINE wm_bytes wm_cell_string(wm_cell cell);
WMI_INLINE wm_bytes wm_cell_bytes(wm_cell cell);
WMI_INLINE wm_json wm_cell_json(wm_cell cell);

// Writing. An item or a struct is a `wm_out` of its own, so every setter applies to it, and it is null until set.

/// Makes a list not null. It has only the items that are added.
void wm_set_list(wm_out out, const wm_field *list);
/// Does that too, and adds an item: `wm_set_string(wm_add_item(out, tags), tag, text)`.
wm_out wm_add_item(wm_out out, const wm_field *list);
/// Makes a struct not null: `wm_set_int64(wm_set_struct(out, size), width, 3)`.
wm_out wm_set_struct(wm_out out, const wm_field *record);
