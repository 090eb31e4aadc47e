// Does what is particular to Go, for probe.test.toml.
package main

import (
	"errors"
	"runtime"
	"strings"
	"sync"

	"example.com/words"
	"wasmill"
	"wasmill/operator"
)

type Request struct {
	Op     string
	Text   wasmill.Null[string]
	Number wasmill.Null[int64] `wasmill:"n"`
}

type Answer struct {
	Said  string
	Price wasmill.Decimal `decimal:"3,1"`
	Note  wasmill.Null[wasmill.JSON]
	Raw   []byte
}

var garbage []byte

func setup(s *wasmill.Setup) error {
	out := wasmill.NewOutput[Answer](s)
	history := wasmill.NewValue[[]string](s, "state")
	large := wasmill.NewMap[int64, string](s, "large")

	wasmill.OnRow(s, func(_ *wasmill.Context, row Request) error {
		text, n := row.Text.V, row.Number.V
		switch row.Op {
		case "word":
			out.Emit(Answer{Said: words.Nth(text, n)})
		case "say":
			out.Emit(Answer{Said: text[:n], Price: wasmill.Units(n)})
		case "price":
			out.Emit(Answer{Price: wasmill.Units(n)})
		case "note":
			out.Emit(Answer{Note: wasmill.Some(wasmill.JSON(text))})
		case "garble":
			return errors.New("half of \xc3")
		case "reuse":
			buffer := []byte("a")
			out.Emit(Answer{Raw: buffer})
			buffer[0] = 'b'
			out.Emit(Answer{Raw: buffer})
		case "remember":
			*history.Get() = append(*history.Get(), text)
			out.Emit(Answer{Said: strings.Join(*history.Get(), " ")})
		case "litter":
			for made := int64(0); made < 256<<20; made += n {
				garbage = make([]byte, n)
			}
		case "hog":
			garbage = make([]byte, 64<<20)
		case "store":
			for key := range n {
				large.Set(key, strings.Repeat("x", 32<<10))
			}
		case "scan":
			var bytes int64
			for range n {
				for _, value := range large.All() {
					bytes += int64(len(value))
				}
			}
			out.Emit(Answer{Price: wasmill.Units(bytes >> 20)})
		case "spawn":
			var group sync.WaitGroup
			group.Go(func() { runtime.GC(); text = strings.ToUpper(text) })
			group.Wait()
			out.Emit(Answer{Said: text})
		}
		return nil
	})
	return nil
}

func init() { operator.Export(setup) }
func main() {}
