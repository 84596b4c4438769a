// A live query, for as long as it is wanted.

import { useEffect, useState } from "preact/hooks";

import { call, messageOf, post, urlOf } from "../api/client";
import type { LiveAnswer } from "../api/types";
import type { Pending } from "../api/use_answer";

const INTERVAL_MS = 1000;
const MOST_ANSWERS = 300;

export interface Live extends Pending<LiveAnswer> {
  /** Of the query that this answers. */
  text?: string;
  /** The latest answers, with when each came. */
  history: { at: number; answer: LiveAnswer }[];
}

const IDLE: Live = { busy: false, history: [] };

/** Installs `run`'s query, and removes it when that changes. The last answer stays while `shown` is its query. */
export function useLive(run: { query: string } | undefined, shown?: string): Live {
  const [state, setState] = useState(IDLE);
  useEffect(() => {
    if (!run) return undefined;
    const wanted = new AbortController();
    const follow = async () => {
      let answer = await post<LiveAnswer>("live", run);
      const url = urlOf(`live/${encodeURIComponent(answer.live.name)}`);
      try {
        while (!wanted.signal.aborted) {
          const latest = { at: Date.now(), answer };
          setState(({ history }) => ({
            text: run.query,
            value: latest.answer,
            busy: false,
            history: [...history.slice(1 - MOST_ANSWERS), latest],
          }));
          await new Promise((resume) => setTimeout(resume, INTERVAL_MS));
          answer = await call<LiveAnswer>(url);
        }
      } finally {
        await call(url, { method: "DELETE" });
      }
    };
    setState({ ...IDLE, text: run.query, busy: true });
    follow().catch(
      (failure: unknown) => wanted.signal.aborted || setState({ ...IDLE, text: run.query, error: messageOf(failure) }),
    );
    return () => wanted.abort();
  }, [run]);
  return state.text === shown ? state : IDLE;
}
