// Package words stands for a dependency from another module.
package words

import "strings"

// Nth panics if there are too few.
func Nth(text string, n int64) string { return strings.Fields(text)[n] }
