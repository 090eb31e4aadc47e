package wasmill

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"unicode"
)

// A layout tells the host what a codec's bytes mean, in words that every language's SDK shares.

// maxLayoutDepth is how deep the host lets a layout nest.
const maxLayoutDepth = 32

// nested is the layout of the type in hand, which holds others.
func (e encoding) nested(word string, parts ...string) string {
	if len(e.within) > maxLayoutDepth {
		return "opaque"
	}
	return word + "<" + strings.Join(parts, ", ") + ">"
}

// plainLayout is for a type that holds no other.
func (e encoding) plainLayout(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[Timestamp]():
		return "timestamp"
	case reflect.TypeFor[Date]():
		return "date"
	case reflect.TypeFor[Span]():
		return "duration"
	case reflect.TypeFor[JSON]():
		return "json"
	case reflect.TypeFor[Decimal]():
		if !e.digits.areValid() {
			return "decimal"
		}
		return e.digits.columnType()
	}
	switch kind := t.Kind(); kind {
	case reflect.Slice:
		return "bytes"
	case reflect.Int, reflect.Uint:
		return fmt.Sprintf("%v%d", kind, t.Bits())
	default:
		return kind.String()
	}
}

// partsLayout is for a struct or an array, given the codecs of its fields or its item.
func (e encoding) partsLayout(t reflect.Type, parts []codec) string {
	if t.Kind() == reflect.Array {
		return e.nested("array", parts[0].layout, fmt.Sprint(t.Len()))
	} else if len(parts) == 0 {
		return e.nested("tuple")
	}
	fields := make([]string, len(parts))
	for i, part := range parts {
		fields[i] = layoutName(nameOf(t.Field(i))) + ": " + part.layout
	}
	return e.nested("struct", fields...)
}

func layoutName(name string) string {
	needsQuotes := func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	if !strings.ContainsFunc(name, needsQuotes) {
		return name
	}
	quoted, _ := json.Marshal(name)
	return string(quoted)
}
