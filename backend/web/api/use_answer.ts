// An answer from the backend as a component's state.

import { createContext } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";

import { call, messageOf } from "./client";

/** Every answer on the page is asked for again when `count` changes. */
export const Refresh = createContext<{ count: number; refresh: () => void }>({ count: 0, refresh: () => undefined });

export interface Pending<T> {
  /** While it is busy, the answer before. */
  value?: T;
  error?: string;
  busy: boolean;
}

/** Asks nothing while `url` is null. A `body` makes it a POST. */
export function useAnswer<T>(
  url: string | null,
  { body, rounded }: { body?: object; rounded?: boolean } = {},
): Pending<T> {
  const [state, setState] = useState<Pending<T>>({ busy: url !== null });
  const { count } = useContext(Refresh);
  const json = body && JSON.stringify(body);
  useEffect(() => {
    setState((before) => (url === null ? { busy: false } : { value: before.value, busy: true }));
    if (url === null) return undefined;
    const controller = new AbortController();
    const settle = (outcome: Partial<Pending<T>>) => {
      if (!controller.signal.aborted) setState({ ...outcome, busy: false });
    };
    call<T>(url, { method: json ? "POST" : "GET", body: json, rounded, signal: controller.signal }).then(
      (value) => settle({ value }),
      (failure: unknown) => settle({ error: messageOf(failure) }),
    );
    return () => controller.abort();
  }, [url, json, rounded, count]);
  return state;
}
