package wasmill

import (
	"fmt"
	"reflect"
	"strings"
	"unicode"
)

// kind is how a field lies in memory, and which columns it suits.
type kind uint8

const (
	kindBool kind = iota
	kindInt64
	kindFloat64
	kindTimestamp
	kindDate
	kindNumber
	kindDecimal
	kindString
	kindJSON
	kindBytes
	kindList
	kindStruct
)

func (k kind) isBlob() bool   { return k == kindString || k == kindJSON || k == kindBytes }
func (k kind) isNested() bool { return k == kindList || k == kindStruct }

// maxNesting is how many lists and structs the host lets a column have within each other.
const maxNesting = 16

var columnTypes = [...]string{
	"bool", "int64", "float64", "timestamp", "date", "float64", "decimal", "string", "json", "bytes",
}

// field is where one column's value lies in a row. Reflection finds it once, and rows are then
// read and written through offsets alone.
type field struct {
	name                string
	kind                kind
	offset, validOffset uintptr
	nullable            bool
	digits              DecimalDigits
	// holds is the value's type, less any Null.
	holds reflect.Type
	// parts are a struct's fields, or a list's item.
	parts []field
}

// DecimalDigits is the precision and scale of a decimal column, from [Digits].
type DecimalDigits struct{ precision, scale int }

// Digits is the type decimal(precision,scale), for a Decimal that has no struct tag to say so.
func Digits(precision, scale int) DecimalDigits { return DecimalDigits{precision, scale} }

func (d DecimalDigits) areValid() bool {
	return d.scale >= 0 && d.precision >= max(1, d.scale) && d.precision <= maxDecimalDigits
}

func (d DecimalDigits) columnType() string {
	return fmt.Sprintf("decimal(%d,%d)", d.precision, d.scale)
}

// digitsOf gives no digits if the field has no tag for them.
func digitsOf(member reflect.StructField) DecimalDigits {
	return parseDigits(strings.ReplaceAll(member.Tag.Get("decimal"), " ", ""), "%d,%d")
}

// nameOf is a field's name as a column, and in a layout.
func nameOf(member reflect.StructField) string {
	if name := member.Tag.Get("wasmill"); name != "" && name != "-" {
		return name
	}
	return snakeCase(member.Name)
}

// parseDigits gives no digits if text is not of that form.
func parseDigits(text, form string) (digits DecimalDigits) {
	_, _ = fmt.Sscanf(text, form, &digits.precision, &digits.scale)
	if fmt.Sprintf(form, digits.precision, digits.scale) != text {
		return DecimalDigits{}
	}
	return digits
}

func isNull(t reflect.Type) bool {
	return t.PkgPath() == reflect.TypeFor[JSON]().PkgPath() && strings.HasPrefix(t.Name(), "Null[")
}

// fieldsOf has a field for each column of a row type.
func fieldsOf(row reflect.Type) ([]field, error) {
	if row.Kind() != reflect.Struct {
		return nil, fmt.Errorf("a row must be a struct, and %v is not", row)
	}
	return fieldsAt(row, 0)
}

// fieldsAt is for a struct whose fields lie within depth lists and structs of their column.
func fieldsAt(row reflect.Type, depth int) (fields []field, _ error) {
	for i := range row.NumField() {
		member := row.Field(i)
		if member.Tag.Get("wasmill") == "-" || member.Name == "_" {
			continue
		}
		column, err := fieldOf(nameOf(member), member.Type, member.Offset, digitsOf(member), depth)
		if err != nil {
			return nil, fmt.Errorf("field %s of %v: %w", member.Name, row, err)
		}
		fields = append(fields, column)
	}
	return fields, nil
}

// wholeField is a column whose values are Ts, and not parts of rows.
func wholeField[T any](name string, digits []DecimalDigits) (field, error) {
	column, err := fieldOf(name, reflect.TypeFor[T](), 0, append(digits, DecimalDigits{})[0], 0)
	if err != nil {
		return field{name: name, holds: reflect.TypeFor[T]()}, fmt.Errorf("column %q: %w", name, err)
	}
	return column, nil
}

func fieldOf(name string, t reflect.Type, offset uintptr, digits DecimalDigits, depth int) (f field, err error) {
	f = field{name: name, offset: offset, digits: digits}
	if isNull(t) {
		f.nullable, f.validOffset, t = true, offset+t.Field(1).Offset, t.Field(0).Type
	}
	f.holds = t
	isStruct := t.Kind() == reflect.Struct && t.PkgPath() != "time" && !isNull(t)
	switch {
	case t == reflect.TypeFor[Timestamp]():
		f.kind = kindTimestamp
	case t == reflect.TypeFor[Date]():
		f.kind = kindDate
	case t == reflect.TypeFor[JSON]():
		f.kind = kindJSON
	case t == reflect.TypeFor[Number]():
		f.kind = kindNumber
	case t == reflect.TypeFor[Decimal]():
		f.kind = kindDecimal
		if !digits.areValid() {
			return f, fmt.Errorf("a Decimal needs a precision of 1 to %d and a scale of at most that, "+
				"as in the tag `decimal:\"10,2\"` or wasmill.Digits(10, 2)", maxDecimalDigits)
		}
	case t.Kind() == reflect.Bool:
		f.kind = kindBool
	case t.Kind() == reflect.Int64, t.Kind() == reflect.Int && t.Size() == 8:
		f.kind = kindInt64
	case t.Kind() == reflect.Float64:
		f.kind = kindFloat64
	case t.Kind() == reflect.String:
		f.kind = kindString
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		f.kind = kindBytes
	case t.Kind() != reflect.Slice && !isStruct:
		err = fmt.Errorf("no column has the type %v; use bool, int64, float64, string, []byte, wasmill's Timestamp, "+
			"Date, Decimal, JSON or Number, or a slice or struct of those, each alone or in a wasmill.Null", t)
	case depth == maxNesting:
		err = fmt.Errorf("a column's lists and structs nest at most %d deep", maxNesting)
	case isStruct:
		f.kind = kindStruct
		if f.parts, err = fieldsAt(t, depth+1); err == nil && len(f.parts) == 0 {
			err = fmt.Errorf("a struct in a column needs a field, and %v has none", t)
		}
	default:
		f.kind, f.parts = kindList, make([]field, 1)
		f.parts[0], err = fieldOf("", t.Elem(), 0, digits, depth+1)
	}
	return f, err
}

// columnType is the field's type as a job file spells it.
func (f *field) columnType() string {
	switch f.kind {
	case kindDecimal:
		return f.digits.columnType()
	case kindList:
		return "list<" + f.parts[0].columnType() + ">"
	case kindStruct:
		var parts []string
		for _, part := range f.parts {
			parts = append(parts, spellName(part.name)+": "+part.columnType())
		}
		return "struct<" + strings.Join(parts, ", ") + ">"
	}
	return columnTypes[f.kind]
}

// snakeCase turns LastSeen into last_seen, and HTTPStatus into http_status.
func snakeCase(name string) string {
	letters := []rune(name)
	var snake []rune
	for i, letter := range letters {
		if i > 0 && unicode.IsUpper(letter) && letters[i-1] != '_' {
			endsInitials := i+1 < len(letters) && unicode.IsLower(letters[i+1])
			if !unicode.IsUpper(letters[i-1]) || endsInitials {
				snake = append(snake, '_')
			}
		}
		snake = append(snake, unicode.ToLower(letter))
	}
	return string(snake)
}
