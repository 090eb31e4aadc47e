// Package types has the WIT types that the generated bindings expect.
package types

// The tags of options and results, as the canonical ABI numbers them.
const (
	OptionNone = 0
	OptionSome = 1
	ResultOk   = 0
	ResultErr  = 1
)

// Unit is the absent payload of a result.
type Unit struct{}

// Option is WIT's option. The zero value is none.
type Option[T any] struct {
	tag   uint8
	value T
}

func Some[T any](value T) Option[T] { return Option[T]{OptionSome, value} }

func (o Option[T]) Tag() uint8 { return o.tag }
func (o Option[T]) Some() T    { return o.value }

// Result is WIT's result.
type Result[T, E any] struct {
	tag   uint8
	value T
	err   E
}

// ResultOf is an error unless err is nil.
func ResultOf[T, E any](value T, err *E) Result[T, E] {
	if err != nil {
		return Result[T, E]{tag: ResultErr, err: *err}
	}
	return Result[T, E]{value: value}
}

func (r Result[T, E]) Tag() uint8 { return r.tag }
func (r Result[T, E]) Ok() T      { return r.value }
func (r Result[T, E]) Err() E     { return r.err }
