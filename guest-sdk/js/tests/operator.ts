// One module for the `*.test.toml` files beside it. They cover what the conformance suite leaves to each SDK.

import { type OperatorStep, operator, t } from "wasmill-sdk";
import { buffers } from "./buffers.ts";
import { bytes } from "./bytes.ts";
import { collections } from "./collections.ts";
import { config } from "./config.ts";
import { asyncHandler, faults } from "./faults.ts";
import { globals } from "./globals.ts";
import { layouts, reordered } from "./layouts.ts";
import { nested, nestedColumns, nestedCopy, nestedRefusals } from "./nested.ts";

const CASES: Record<string, (step: OperatorStep) => void> = {
  asyncHandler,
  buffers,
  bytes,
  collections,
  config,
  faults,
  globals,
  layouts,
  nested,
  nestedColumns,
  nestedCopy,
  nestedRefusals,
  reordered,
};

export default operator((step) => CASES[step.config({ case: t.string }, { ignoreOthers: true }).case](step));
