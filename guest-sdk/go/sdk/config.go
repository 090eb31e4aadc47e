package wasmill

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Config reads the step's config into what target points at, as encoding/json would.
//
// In a struct, the field MaxGap takes the key max-gap or max_gap, unless a json tag names another.
// An unknown key is an error. So is a missing one, unless its field is a pointer or is tagged
// omitempty or omitzero: then the field keeps its value.
func (s *Setup) Config(target any) error {
	pointer := reflect.ValueOf(target)
	_, decodesItself := target.(json.Unmarshaler)
	if decodesItself || pointer.Kind() != reflect.Pointer || pointer.Elem().Kind() != reflect.Struct {
		return decodeConfig("config", []byte(s.config), target)
	}
	var given map[string]json.RawMessage
	if err := decodeConfig("config", []byte(s.config), &given); err != nil {
		return err
	}
	var known, missing []string
	for _, field := range reflect.VisibleFields(pointer.Elem().Type()) {
		key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || field.Anonymous || key == "-" {
			continue
		}
		if key == "" {
			key = snakeCase(field.Name)
			if _, found := given[key]; !found {
				key = strings.ReplaceAll(key, "_", "-")
			}
		}
		known = append(known, key)
		if text, found := given[key]; found {
			delete(given, key)
			value := pointer.Elem().FieldByIndex(field.Index).Addr().Interface()
			if err := decodeConfig(fmt.Sprintf("config key %q", key), text, value); err != nil {
				return err
			}
		} else if field.Type.Kind() != reflect.Pointer && !strings.Contains(options, "omit") {
			missing = append(missing, key)
		}
	}
	if len(given) > 0 {
		unknown := slices.Min(slices.Collect(maps.Keys(given)))
		return fmt.Errorf("config key %q is unknown; the operator takes %s", unknown, quoted(known))
	}
	if len(missing) > 0 {
		return fmt.Errorf("the config lacks %s", quoted(missing))
	}
	return nil
}

func decodeConfig(what string, text []byte, target any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(target)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field == "" {
		return fmt.Errorf("%s: expected %v, but got %s", what, mismatch.Type, mismatch.Value)
	} else if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

func quoted(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	list := make([]string, len(names))
	for i, name := range names {
		list[i] = fmt.Sprintf("%q", name)
	}
	return strings.Join(list, ", ")
}
