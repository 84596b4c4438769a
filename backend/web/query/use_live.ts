// A live query, for as long as it is wanted.

import { useEffect, useState } from "preact/hooks";

import { call, messageOf, post, urlOf } from "../api/client";
import type { LiveAnswer } from "../api/types";
import type { Pending } from "../api/use_answer";

const INTERVAL_MS = 1000;
const MOST_ANSWERS = 300;

export interface Live extends Pending<LiveAnswer> {
  /** The latest answers, with when each came. */
  history: { at: number; answer: LiveAnswer }[];
}

/** Installs `run`'s query, and removes it when that changes. The last answer stays. */
export function useLive(run: { query: string } | undefined): Live {
  const [state, setState] = useState<Live>({ busy: false, history: [] });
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
    setState({ busy: true, history: [] });
    follow().catch(
      (failure: unknown) => wanted.signal.aborted || setState({ error: messageOf(failure), busy: false, history: [] }),
    );
    return () => wanted.abort();
  }, [run]);
  return state;
}
