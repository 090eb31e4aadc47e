// Package wasmill is the SDK for wasmill's operators and window aggregates.
//
// A module exports one function, which declares what it reads, stores and gives:
//
//	func init() { operator.Export(setup) }
//	func main() {}
//
//	type Order struct{ Amount int64 }
//	type Spent struct{ Spent int64 }
//
//	func setup(s *wasmill.Setup) error {
//		out := wasmill.NewOutput[Spent](s)
//		spent := wasmill.NewValue[int64](s, "state")
//		wasmill.OnRow(s, func(_ *wasmill.Context, order Order) error {
//			*spent.Get() += order.Amount
//			out.Emit(Spent{*spent.Get()})
//			return nil
//		})
//		return nil
//	}
//
// Outputs, states and timers act for the row in hand, so use them only inside a handler and from
// its goroutine. An error or a panic fails that row alone, and nothing that it did is kept.
package wasmill
