// Arguments: a JSON Schema, and a file with an object of documents by name. Prints the names of those that fail it.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const Ajv = createRequire(`${process.env.WEB_TOOLS}/`)("ajv");
const [schema, documents] = process.argv.slice(2).map((path) => JSON.parse(readFileSync(path, "utf8")));
const validate = new Ajv({ strict: true }).compile(schema);
console.log(JSON.stringify(Object.keys(documents).filter((name) => !validate(documents[name]))));
