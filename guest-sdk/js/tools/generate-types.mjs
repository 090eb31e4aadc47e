// Writes the types of wit/ to generated/, for the type checker. componentize-qjs makes the bindings themselves.

import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { generateGuestTypes } from "@bytecodealliance/jco-transpile";

const sdk = path.dirname(import.meta.dirname);
const outDir = path.join(sdk, "generated");

rmSync(outDir, { recursive: true, force: true });
for (const worldName of ["migrating-timed-operator", "migrating-aggregator"]) {
  const files = await generateGuestTypes(path.join(sdk, "../../wit"), { worldName, outDir });
  for (const [file, contents] of Object.entries(files)) {
    mkdirSync(path.dirname(file), { recursive: true });
    writeFileSync(file, contents);
  }
}
