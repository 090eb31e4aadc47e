import { type OperatorStep, operator, t } from "wasmill-sdk";
import { alarms } from "./alarms.ts";
import { echo, echoColumns } from "./echo.ts";
import { ledger, ledgerV2 } from "./ledger.ts";
import { lookup } from "./lookup.ts";
import { nested } from "./nested.ts";
import { tally } from "./tally.ts";

const CASES: Record<string, (step: OperatorStep) => void> = {
  alarms,
  echo,
  "echo-columns": echoColumns,
  ledger,
  "ledger-v2": ledgerV2,
  lookup,
  nested,
  tally,
};

export default operator((step) => CASES[step.config({ case: t.string }, { ignoreOthers: true }).case](step));
