// For each service, its own time against the time in which it waits, by layer.

import { groups, sum } from "d3-array";
import type { JSX } from "preact";

import { urlOf } from "../api/client";
import { recordsOf, type Table } from "../api/types";
import { useAnswer } from "../api/use_answer";
import { DataTable } from "../parts/data_table";
import { FilterBar, filterIn } from "../parts/filter_bar";
import { counted, durationText, percentText } from "../parts/format";
import { LayerLegend, tint } from "../parts/layers";
import { TableAnswer } from "../parts/notice";
import { hrefOf, type Params } from "../shell/address";

interface ServiceLayer {
  service: string;
  layer: string;
  requests: number;
  errors: number;
  own: number;
  waiting: number;
}

function totalOf(layers: ServiceLayer[]): number {
  return sum(layers, ({ own, waiting }) => own + waiting);
}

function Card({ service, layers, params }: { service: string; layers: ServiceLayer[]; params: Params }): JSX.Element {
  const total = totalOf(layers) || 1;
  const errors = sum(layers, (each) => each.errors);
  return (
    <section class="card" aria-label={service}>
      <h2>
        <a href={hrefOf("", { ...filterIn(params), service })}>{service}</a>
      </h2>
      <p class="faint">
        {counted(
          sum(layers, (each) => each.requests),
          "request",
        )}{" "}
        {errors > 0 && <span class="bad">✗ {counted(errors, "error")}</span>}
      </p>
      <div class="shares">
        {(["own", "waiting"] as const).map((kind) => (
          <>
            <span>{kind}</span>
            <span>
              {layers
                .filter((each) => each[kind] > 0)
                .map((each) => (
                  <i
                    style={{ ...tint(each.layer), width: `${(100 * each[kind]) / total}%` }}
                    title={`${each.layer}: ${durationText(each[kind])}, ${percentText(each[kind] / total)}`}
                  />
                ))}
            </span>
            <span>{durationText(sum(layers, (each) => each[kind]))}</span>
          </>
        ))}
      </div>
    </section>
  );
}

function Summaries({ table, params }: { table: Table; params: Params }): JSX.Element {
  const rows = recordsOf<ServiceLayer>(table);
  const services = groups(rows, ({ service }) => service).sort(([, a], [, b]) => totalOf(b) - totalOf(a));
  return (
    <>
      <p class="faint">
        <LayerLegend of={rows.map(({ layer }) => layer)} /> Times are totals over all matching tasks.
      </p>
      <div class="cards">
        {services.map(([service, layers]) => (
          <Card service={service} layers={layers} params={params} />
        ))}
      </div>
      <DataTable table={table} />
    </>
  );
}

export function Services({ params }: { params: Params }): JSX.Element {
  return (
    <>
      <FilterBar params={params} />
      <TableAnswer
        of={useAnswer<Table>(urlOf("services", filterIn(params)))}
        empty="No matching task has an operation. Point events have no time to add up."
      >
        {(table) => <Summaries table={table} params={params} />}
      </TableAnswer>
    </>
  );
}
