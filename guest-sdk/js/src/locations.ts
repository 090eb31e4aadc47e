/** Where the lines of a bundle came from. The builder writes this, and both it and the runtime read it. */

export interface Locations {
  files: string[];
  /** For each line of the bundle, triples: a column, and the file and line from there on. File -1 is the SDK. */
  lines: number[][];
}

/** The frames of a QuickJS stack that lie outside the SDK, with their own files and lines. */
export function locate(stack: string, { files, lines }: Locations): string[] {
  const frames = [];
  for (const [, name, line, column] of stack.matchAll(/^ +at (?:(.*) \()?componentize-qjs:user\.js:(\d+):(\d+)/gm)) {
    const spans = lines[Number(line) - 1] ?? [];
    let span = 0;
    while (span + 3 < spans.length && spans[span + 3] < Number(column)) span += 3;
    if (spans.length === 0 || spans[span + 1] < 0) continue;
    const place = `${files[spans[span + 1]]}:${spans[span + 2]}`;
    frames.push(!name || name === "<anonymous>" ? `    at ${place}` : `    at ${name} (${place})`);
  }
  return frames;
}
