// Keeps the rows whose `column`, an int64 or a float64, is greater than `above`. Drops nulls.

import { operator, t } from "wasmill-sdk";

export default operator((step) => {
  const { column, above } = step.config({ column: t.string, above: t.number });
  const out = step.output({});
  // A retraction passes exactly when the row that it withdraws did.
  step.takesRetractions();

  step.onRow({ value: t.number.nullable().named(column) }, ({ value }) => {
    if (value !== null && value > above) out.emit();
  });
});
