// A table as a CSV file, with exact values, as `--format csv` prints it.

import type { Cell, Table } from "../api/types";

function escaped(control: string): string {
  const short = { "\n": "\\n", "\r": "\\r", "\t": "\\t" }[control];
  return short ?? `\\x${control.charCodeAt(0).toString(16).padStart(2, "0")}`;
}

function textOf(cell: Cell): string {
  if (typeof cell !== "string" && !Array.isArray(cell)) return cell?.toString() ?? "";
  // A spreadsheet would run what starts like a formula. Some also start a cell at a semicolon.
  const text = [cell]
    .flat()
    .join(",")
    .replace(/\p{Cc}/gu, escaped)
    .replace(/^(?=\s*[=+\-@])/, "'");
  return /[",;]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export function downloadCsv({ columns, rows }: Table): void {
  const lines = [columns, ...rows].map((row) => `${row.map(textOf).join(",") || '""'}\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  link.download = "query.csv";
  link.click();
  URL.revokeObjectURL(link.href);
}
