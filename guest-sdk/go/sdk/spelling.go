package wasmill

import (
	"encoding/json"
	"slices"
	"strings"
)

// Column types reach the SDK as a job file spells them, and the host has checked that spelling.

// spellName is the name of a struct's field, within a column type.
func spellName(name string) string {
	if name != "" && strings.TrimLeft(name, bareLetters) == "" {
		return name
	}
	quoted, _ := json.Marshal(name)
	return string(quoted)
}

const bareLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

// inside is what stands between the brackets of word<...>.
func inside(columnType, word string) (string, bool) {
	rest, ok := strings.CutPrefix(columnType, word+"<")
	return strings.TrimSuffix(rest, ">"), ok
}

// structFields is nil unless the type is a struct.
func structFields(columnType string) (fields []Field) {
	for rest, isStruct := inside(columnType, "struct"); isStruct && rest != ""; {
		var f Field
		f.Name, rest = cutOutside(rest, ':')
		f.Type, rest = cutOutside(rest, ',')
		if strings.HasPrefix(f.Name, `"`) {
			_ = json.Unmarshal([]byte(f.Name), &f.Name)
		}
		fields = append(fields, f)
	}
	return fields
}

// cutOutside cuts at the first separator that is in no brackets or quotes.
func cutOutside(text string, separator byte) (before, after string) {
	depth, isQuoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			isQuoted = !isQuoted
		case isQuoted:
		case c == '<', c == '(':
			depth++
		case c == '>', c == ')':
			depth--
		case c == separator && depth == 0:
			return text[:i], strings.TrimLeft(text[i+1:], " ")
		}
	}
	return text, ""
}

// bufferCount is how many buffers a column has, if the SDK knows its type.
func bufferCount(columnType string) (count int, isKnown bool) {
	if item, isList := inside(columnType, "list"); isList {
		count, isKnown = bufferCount(item)
		return 2 + count, isKnown
	} else if fields := structFields(columnType); fields != nil {
		count = 1
		for _, f := range fields {
			own, isKnown := bufferCount(f.Type)
			if count += own; !isKnown {
				return 0, false
			}
		}
		return count, true
	}
	word, _, _ := strings.Cut(columnType, "(")
	found := slices.Index(columnTypes[:], word)
	if found >= 0 && kind(found).isBlob() {
		return 3, true
	}
	return 2, found >= 0
}
