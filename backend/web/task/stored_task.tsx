// A task that is fetched from the backend.

import type { JSX } from "preact";

import { urlOf } from "../api/client";
import type { Finding, Outline } from "../api/types";
import { useAnswer } from "../api/use_answer";
import { Answer, Notice } from "../parts/notice";
import type { Params } from "../shell/address";
import { TaskView } from "./task_view";

// The tasks this near to it tell the diagnosis what is usual.
const NEIGHBOURHOOD = 60e9;

function diagnosisUrl({ task, start, duration }: Outline): string {
  const time = (nanoseconds: number) => BigInt(nanoseconds).toString();
  return urlOf("diagnosis", {
    task,
    since: time(start - NEIGHBOURHOOD),
    until: time(start + duration + NEIGHBOURHOOD),
  });
}

export function StoredTask({ params }: { params: Params }): JSX.Element {
  const route = `tasks/${encodeURIComponent(params.id ?? "")}`;
  const outline = useAnswer<Outline>(urlOf(`${route}/outline`), { rounded: true });
  const diagnosis = useAnswer<{ findings: Finding[] }>(outline.value ? diagnosisUrl(outline.value) : null);
  return (
    <Answer of={outline}>
      {(value) => (
        <>
          {diagnosis.error && <Notice kind="warning">There is no diagnosis: {diagnosis.error}</Notice>}
          <TaskView outline={value} findings={diagnosis.value?.findings} params={params} canOpen={() => true}>
            <a href={urlOf(`${route}/page`)} download={`${value.task}.html`}>
              Save as a page
            </a>
            <a href={urlOf(`${route}/reports`)} download={`${value.task}.xtr`}>
              .xtr
            </a>
          </TaskView>
        </>
      )}
    </Answer>
  );
}
