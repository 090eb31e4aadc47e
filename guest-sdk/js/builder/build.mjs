// Bundles an operator with the SDK and makes a component of it. `wasmill build` runs this as
//
//   node build.mjs PROJECT ENTRY OUT ESBUILD COMPONENTIZE_QJS     the last two are the packages' folders

import { readFileSync, writeFileSync } from "node:fs";
import { SourceMap, createRequire, isBuiltin } from "node:module";
import path from "node:path";
import process from "node:process";
import { fileURLToPath } from "node:url";

/** @typedef {import("../src/locations.ts").Locations} Locations */

const [project, entry, out, esbuildFolder, componentizerFolder] = process.argv.slice(2);
const sdk = path.dirname(path.dirname(fileURLToPath(import.meta.url)));
/** @type {(folder: string) => unknown} */
const load = createRequire(import.meta.url);
const esbuild = /** @type {typeof import("esbuild")} */ (load(esbuildFolder));
const { componentize } = /** @type {typeof import("componentize-qjs")} */ (load(componentizerFolder));

const WORLDS = [
  { name: "migrating-timed-operator", maker: "operatorExports", exports: "setup, migrate, processor, timers" },
  { name: "migrating-aggregator", maker: "aggregateExports", exports: "setup, migrate, aggregate" },
];

/**
 * Leaves the host's interfaces to componentize-qjs, and drops those that go unused: an aggregate's world has no maps.
 * @type {import("esbuild").Plugin}
 */
const HOST_IMPORTS = {
  name: "wasmill",
  setup: (build) => build.onResolve({ filter: /^wasmill:/ }, () => ({ external: true, sideEffects: false })),
};

/** @param {string} message */
function fail(message) {
  process.stderr.write(`${message.trimEnd()}\n`);
  return process.exit(1);
}

/** @param {import("esbuild").Message} message */
function reword(message) {
  if (message.location?.file.endsWith("<wasmill>") && message.text.startsWith("No matching export")) {
    return { ...message, text: `${entry} lacks \`export default operator(...)\``, location: null };
  }
  const name = /^Could not resolve "(.*)"$/.exec(message.text)?.[1];
  if (name === undefined) return message;
  const text = isBuiltin(name)
    ? `"${name}" is built into Node.js, which an operator does not run on; use a package that also works in browsers`
    : `${message.text}; if it is a package, run \`npm install\``;
  return { ...message, text, notes: [] };
}

/** @param {(typeof WORLDS)[number]} world */
async function bundle(world) {
  // The SDK comes first, since it sets up the globals.
  const contents = `
    import { ${world.maker} } from ${JSON.stringify(path.join(sdk, "src/runtime/exports.ts"))};
    import definition from ${JSON.stringify(path.resolve(project, entry))};
    export const { ${world.exports} } = ${world.maker}(definition);`;
  try {
    const { outputFiles, warnings } = await esbuild.build({
      stdin: { contents, resolveDir: project, sourcefile: "<wasmill>" },
      absWorkingDir: project,
      outfile: "bundle.js",
      write: false,
      bundle: true,
      format: "esm",
      platform: "browser",
      target: "es2023",
      nodePaths: process.env.NODE_PATH?.split(path.delimiter) ?? [],
      alias: { "wasmill-sdk": path.join(sdk, "src/index.ts") },
      plugins: [HOST_IMPORTS],
      define: { "process.env.NODE_ENV": '"production"' },
      sourcemap: "external",
      sourcesContent: false,
      logLevel: "silent",
    });
    const text = (/** @type {string} */ suffix) => outputFiles.find((file) => file.path.endsWith(suffix))?.text ?? "";
    // Comments that name each file would put this machine's paths in the component.
    const code = text(".js").replace(/^\/\/ .*\/src\/[\w/-]+\.ts$/gm, (line) => (isSdk(line.slice(3)) ? "" : line));
    return { code, map: text(".map"), warnings: await esbuild.formatMessages(warnings, { kind: "warning" }) };
  } catch (error) {
    const { errors } = /** @type {Partial<import("esbuild").BuildFailure>} */ (error);
    if (!errors) throw error;
    return fail((await esbuild.formatMessages(errors.map(reword), { kind: "error" })).join(""));
  }
}

/** @param {string} source A path from the project. */
function isSdk(source) {
  return source.endsWith("<wasmill>") || path.resolve(project, source).startsWith(path.join(sdk, "src", path.sep));
}

/**
 * Boils a source map down to files and lines, so that a failing row need not decode it.
 * @param {string} code
 * @param {string} mapJson
 * @returns {Locations}
 */
function locationsOf(code, mapJson) {
  /** @type {unknown} */
  const payload = JSON.parse(mapJson);
  const map = new SourceMap(/** @type {import("node:module").SourceMapPayload} */ (payload));
  const sources = map.payload.sources.filter((source) => !isSdk(decodeURIComponent(source)));
  const indexes = new Map(sources.map((source, index) => [source, index]));
  const lines = code.split("\n").map((text, line) => {
    /** @type {number[]} */
    const spans = [];
    for (const { index: column } of text.matchAll(/[\w$]+|\S/g)) {
      const found = /** @type {Partial<import("node:module").SourceMapping>} */ (map.findEntry(line, column));
      const file = indexes.get(found.originalSource ?? "") ?? -1;
      const original = file < 0 ? 0 : (found.originalLine ?? 0) + 1;
      if (spans.at(-2) !== file || spans.at(-1) !== original) spans.push(column, file, original);
    }
    return spans;
  });
  return { files: sources.map(decodeURIComponent), lines };
}

/**
 * @param {string} message What componentize-qjs said of an exception at a module's top level.
 * @param {Locations} locations
 */
async function explainTopLevel(message, locations) {
  const source = readFileSync(path.join(sdk, "src/locations.ts"), "utf8");
  const { code } = await esbuild.transform(source, { loader: "ts" });
  /** @type {unknown} */
  const module = await import(`data:text/javascript,${encodeURIComponent(code)}`);
  const { locate } = /** @type {typeof import("../src/locations.ts")} */ (module);
  const reason = message.replace(/^[^]*module evaluation: /, "").replace(/^ +at .*\n?/gm, "");
  return [`error: loading ${entry} failed: ${reason.trim()}`, ...locate(message, locations)].join("\n");
}

// Only running the module tells which world it is for. Its text gives a good guess, which saves a try.
if (/\baggregate\(/.test(readFileSync(path.resolve(project, entry), "utf8"))) WORLDS.reverse();
for (const world of WORLDS) {
  const { code, map, warnings } = await bundle(world);
  const locations = locationsOf(code, map);
  const jsSource = `${code}\nglobalThis.wasmillLocations = ${JSON.stringify(locations)};\n`;
  try {
    const { component } = await componentize({
      witPath: path.join(sdk, "wit"),
      world: world.name,
      jsSource,
      sync: true,
    });
    process.stderr.write(warnings.join(""));
    writeFileSync(out, component);
    break;
  } catch (error) {
    const message = error instanceof Error ? error.message : String(error);
    if (world === WORLDS[1] || !message.includes("wasmill: the other world"))
      fail(await explainTopLevel(message, locations));
  }
}
