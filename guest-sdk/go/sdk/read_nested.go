package wasmill

import (
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"wasmill/internal/guest"
)

// readerOf refuses a column that the field cannot hold.
func readerOf(f field, source Field) (r reader, err error) {
	r = reader{field: f, source: source}
	wanted := f.columnType()
	suits := source.Type == wanted
	switch f.kind {
	case kindNumber:
		wanted, suits = "int64 or float64", suits || source.Type == "int64"
	case kindDecimal:
		given := parseDigits(source.Type, "decimal(%d,%d)")
		suits = given.precision > 0 && given.precision <= f.digits.precision && given.scale == f.digits.scale
	case kindList:
		if itemType, isList := inside(source.Type, "list"); isList {
			item, err := readerOf(f.parts[0], Field{source.Name + "[]", itemType})
			r.parts = []reader{item}
			return r, err
		}
	case kindStruct:
		if given := structFields(source.Type); given != nil {
			return r, r.findFields(given)
		}
	}
	if !suits {
		err = fmt.Errorf("column %q is %s, but the operator reads it as %s", source.Name, source.Type, wanted)
	}
	return r, err
}

// findFields matches a struct's fields by name. The buffers of others are passed over.
func (r *reader) findFields(given []Field) error {
	var names []string
	starts := []int{1}
	for i, f := range given {
		count, isKnown := bufferCount(f.Type)
		if !isKnown {
			return fmt.Errorf("column %q holds a %s, which this SDK does not know", r.source.Name, f.Type)
		}
		names, starts = append(names, f.Name), append(starts, starts[i]+count)
	}
	for _, f := range r.field.parts {
		found := slices.Index(names, f.name)
		if found < 0 {
			return fmt.Errorf("the operator reads field %q of column %q, which has %s", f.name, r.source.Name, quoted(names))
		}
		part, err := readerOf(f, Field{r.source.Name + "." + f.name, given[found].Type})
		if err != nil {
			return err
		}
		part.index = starts[found]
		r.parts = append(r.parts, part)
	}
	return nil
}

func (r *reader) readStructs(to cells, column guest.Column, count int, validity []byte) (first *fault) {
	for i := range r.parts {
		part := &r.parts[i]
		first = earlier(first, part.read(to, column[part.index:], count, validity).inField(part.name))
	}
	return first
}

// readLists puts all the items in one new slice, and gives each row its share, which the author may keep.
func (r *reader) readLists(to cells, column guest.Column, count int, validity []byte) *fault {
	offsets := view[uint32](column[1])
	total := int(offsets[count])
	items := cells{reflect.MakeSlice(r.holds, total, total).UnsafePointer(), r.holds.Elem().Size()}
	var visible []byte
	for row := range count {
		start, end := int(offsets[row]), int(offsets[row+1])
		// Every slice has the same header, which counts items, so it can be set as that of a []byte.
		list := (*[]byte)(to.at(row))
		if *list = nil; start == end {
			continue
		} else if hasValue(validity, row) {
			*list = unsafe.Slice((*byte)(items.at(start)), end-start)
			continue
		} else if visible == nil {
			visible = allValid(total)
		}
		for item := start; item < end; item++ {
			visible[item>>3] &^= 1 << (item & 7)
		}
	}
	return r.parts[0].read(items, column[2:], total, visible).inList(offsets)
}
