// A query's answer, in the form that the user chooses.

import type { JSX } from "preact";
import { useMemo } from "preact/hooks";

import type { Answered, Table } from "../api/types";
import { Chart } from "../parts/chart";
import { Choice } from "../parts/choice";
import { DataTable } from "../parts/data_table";
import { counted } from "../parts/format";
import { Notice, Warnings } from "../parts/notice";
import { amend, type Params } from "../shell/address";
import { bars, heatMap, rolesOf, timeSeries } from "./charts";
import { downloadCsv } from "./csv";
import type { Live } from "./use_live";

const FORMS = [
  ["", "Table"],
  ["bars", "Bars"],
  ["series", "Time series"],
  ["heat", "Heat map"],
] as const;
const CHARTS = new Map([
  ["bars", bars],
  ["series", timeSeries],
  ["heat", heatMap],
]);

function withExamples(answer: Answered): Table {
  const { examples } = answer;
  if (!examples || answer.types.includes("task")) return answer;
  return {
    ...answer,
    columns: [...answer.columns, "example"],
    types: [...answer.types, "task"],
    rows: answer.rows.map((row, i) => [...row, examples[i] ?? null]),
  };
}

// A live answer with no times of its own is a series all the same: what it said at each second.
function overTime(table: Table, history: Live["history"]): Table {
  const rows = history.flatMap(({ at, answer }) => answer.rows.map((row) => [...row, BigInt(at) * 1_000_000n]));
  return { ...table, columns: [...table.columns, "time"], types: [...table.types, "timestamp"], rows };
}

export function Result({
  answer,
  history,
  params,
}: {
  answer: Answered;
  history?: Live["history"];
  params: Params;
}): JSX.Element {
  const { as = "", value } = params;
  const { table, roles, drawing } = useMemo(() => {
    const isOverTime = history && as === "series" && !answer.types.includes("timestamp");
    const table = isOverTime ? overTime(answer, history) : withExamples(answer);
    const roles = rolesOf(table, answer.keys, value);
    return { table, roles, drawing: table.rows.length > 0 ? CHARTS.get(as)?.(table, roles) : undefined };
  }, [answer, history, as, value]);
  return (
    <>
      <Warnings of={answer.warnings} />
      <div class="toolbar">
        <Choice label="Show as" options={FORMS} value={as} onChoose={(form) => amend({ as: form })} />
        {drawing && roles.measures.length > 1 && (
          <select
            aria-label="Value"
            value={table.columns[roles.value ?? 0]}
            onChange={(event) => amend({ value: event.currentTarget.value })}
          >
            {roles.measures.map((i) => (
              <option value={table.columns[i]}>{table.columns[i]}</option>
            ))}
          </select>
        )}
        <span class="faint">{counted(answer.rows.length, "row")}</span>
        <button onClick={() => downloadCsv(answer)}>Download CSV</button>
      </div>
      {drawing?.note && <Notice kind="note">{drawing.note}</Notice>}
      {drawing?.options ? <Chart options={drawing.options} /> : <DataTable table={table} />}
    </>
  );
}
