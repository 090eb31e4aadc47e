// Package guest joins the generated bindings to package wasmill, whose own API shows none of them.
package guest

import (
	abi "wasmill/internal/abi/runtime"
	"wasmill/internal/abi/types"
	"wasmill/internal/wit/wasmill_operator_setup"
	"wasmill/internal/wit/wasmill_operator_types"
)

// The WIT's types that both worlds have.
type (
	Clocks      = wasmill_operator_types.Clocks
	Column      = wasmill_operator_types.Column
	Effects     = wasmill_operator_types.Effects
	Failure     = wasmill_operator_types.Failure
	Field       = wasmill_operator_types.Field
	Keyed       = wasmill_operator_types.Keyed
	MapWrites   = wasmill_operator_types.MapWrites
	Rows        = wasmill_operator_types.Rows
	TimerWrites = wasmill_operator_types.TimerWrites
	ValueWrites = wasmill_operator_types.ValueWrites
	Input       = wasmill_operator_setup.Input
	Manifest    = wasmill_operator_setup.Manifest
	Output      = wasmill_operator_setup.Output
	State       = wasmill_operator_setup.State
)

// Call is a batch of rows or of due timers. Its buffers last only until the call returns.
type Call struct {
	Count          uint32
	Columns        []Column
	Times, Changes []byte
	Keyed          Keyed
	Clocks         Clocks
}

// Instance is an operator or an aggregate that has been set up.
type Instance interface {
	Manifest() Manifest
	Process(input uint32, rows Call) (Effects, *Failure)
	Fire(processingTime bool, tags Column, timers Call) (Effects, *Failure)
	Add(rows Call, accumulators Column) (Column, *Failure)
	Merge(parts Column, targets []byte, count uint32) (Column, *Failure)
	Finish(accumulators Column) ([]Column, *Failure)
	Migrate(state, fromVersion uint32, values Column) (Column, *Failure)
}

var (
	// Setups has what the author exported, each a func(*wasmill.Setup) error. There must be one.
	Setups []any
	// IsAggregate says which world exported it.
	IsAggregate bool
	// Build runs the author's set-up. Package wasmill provides it.
	Build func(config string, inputs []Input) (Instance, *string)
	// Opened is the instance that serves calls.
	Opened Instance
)

// Answer ends a call from the host, and frees its arguments.
func Answer[T, E any](value T, err *E) types.Result[T, E] {
	abi.Release(abi.Position{})
	return types.ResultOf(value, err)
}

// Scan asks for the first entries of a range of one slot's map.
type Scan struct {
	Slot, Limit uint32
	Start, End  string
	HasEnd      bool
	Reverse     bool
}

// Entry is a stored key and value.
type Entry struct {
	Key   string
	Value []byte
}
