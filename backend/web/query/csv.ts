// A table as a CSV file, with exact values, as `--format csv` prints it.

import { csvFormatRows } from "d3-dsv";

import type { Cell, Table } from "../api/types";

function textOf(cell: Cell): string {
  if (typeof cell !== "string" && !Array.isArray(cell)) return cell?.toString() ?? "";
  const text = [cell]
    .flat()
    .join(",")
    .replace(/\p{Cc}/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, "0")}`);
  // A spreadsheet would run it as a formula. Some also start a cell at a semicolon.
  return text.replace(/(^|;)(?=[\s"]*[=+\-@])/g, "$1'");
}

export function downloadCsv({ columns, rows }: Table): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(
    new Blob([csvFormatRows([columns, ...rows].map((row) => row.map(textOf))), "\n"], { type: "text/csv" }),
  );
  link.download = "query.csv";
  link.click();
  URL.revokeObjectURL(link.href);
}
