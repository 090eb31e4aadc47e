/** What QuickJS has beyond TypeScript's libraries. */

interface JSON {
  rawJSON(text: string): unknown;
}
