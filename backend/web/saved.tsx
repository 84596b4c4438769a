// The page that `show --html` writes. Its tasks are in the file, and it asks nothing of any server.

import "./base.css";

import { render, type JSX } from "preact";

import type { Finding, Outline } from "./api/types";
import { durationText, timeText } from "./parts/format";
import { Notice } from "./parts/notice";
import { taskHref, useAddress } from "./shell/address";
import { Help } from "./shell/help";
import { TaskView } from "./task/task_view";

const tasks = JSON.parse(document.getElementById("tasks")?.textContent ?? "[]") as {
  outline: Outline;
  findings: Finding[];
}[];

function find(id: string): (typeof tasks)[number] | undefined {
  return tasks.find(({ outline }) => outline.task === id);
}

function Page(): JSX.Element {
  const { params } = useAddress();
  const shown = params.id ? find(params.id) : tasks.at(-1);
  return (
    <>
      <header>
        <span class="brand">Crosstrace</span>
        <nav>
          {tasks.length > 1 && (
            <select
              aria-label="Task"
              value={shown?.outline.task}
              onChange={(event) => (location.hash = taskHref(event.currentTarget.value))}
            >
              {tasks.map(({ outline: { task, start, duration, rows, root } }) => (
                <option value={task}>
                  {timeText(start)} · {rows[root]?.name} · {durationText(duration)}
                </option>
              ))}
            </select>
          )}
        </nav>
        <Help />
      </header>
      <main key={shown?.outline.task}>
        {shown ? (
          <TaskView {...shown} params={params} canOpen={(id) => find(id) !== undefined} />
        ) : (
          <Notice kind="error">This file has no such task.</Notice>
        )}
      </main>
    </>
  );
}

render(<Page />, document.body);
