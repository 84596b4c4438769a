// The words of the query language, and their highlighting. The backend alone parses it.

import { HighlightStyle, StreamLanguage, syntaxHighlighting, type StringStream } from "@codemirror/language";
import { tags } from "@lezer/highlight";

export const KEYWORDS = (
  "From In Join Left On Contains Where Let GroupBy Select As Having OrderBy Desc Limit " +
  "And Or Not Like Matches Has Assert Require AllowEmpty"
).split(" ");

export const FUNCTIONS = (
  "First FirstN MostRecent MostRecentN Exists InSubnet Bucket " +
  "COUNT COUNT_DISTINCT SUM MIN MAX AVERAGE AVG P50 P90 P99 PERCENTILE HISTOGRAM EXAMPLE"
).split(" ");

const STYLES = new Map([
  ...[...KEYWORDS, "Group", "Order", "By"].map((word) => [word.toLowerCase(), "keyword"] as const),
  ...FUNCTIONS.map((word) => [word.toLowerCase(), "typeName"] as const),
  ...["true", "false", "null"].map((word) => [word, "number"] as const),
]);

function token(stream: StringStream): string | null {
  if (stream.match(/^(--|#).*/)) return "comment";
  if (stream.match(/^"(\\.|[^"])*"?|^'(\\.|[^'])*'?/)) return "string";
  if (stream.match(/^\d[\w.]*/)) return "number";
  if (stream.match("->")) return "keyword";
  if (stream.match(/^[\p{L}\d_.]+/u)) return STYLES.get(stream.current().toLowerCase()) ?? null;
  stream.next();
  return null;
}

export const language = [
  StreamLanguage.define({ token, languageData: { commentTokens: { line: "--" } } }),
  syntaxHighlighting(
    HighlightStyle.define([
      { tag: tags.keyword, class: "keyword" },
      { tag: tags.typeName, class: "function" },
      { tag: [tags.string, tags.number], class: "literal" },
      { tag: tags.comment, class: "faint" },
    ]),
  ),
];
