// Calls to the backend that served the page.

import { queryString, type Params } from "../shell/address";

function keepLargeIntegers(_key: string, value: unknown, context?: { source?: string }): unknown {
  const source = context?.source ?? "";
  return typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
}

export function urlOf(route: string, params: Params = {}): string {
  return `v1/${route}${queryString(params)}`;
}

export interface CallOptions extends RequestInit {
  /** Large integers are rounded, which makes parsing many times quicker. */
  rounded?: boolean;
}

/** Fails with a message that can be shown as it is. */
export async function call<T>(url: string, options: CallOptions = {}): Promise<T> {
  let response: Response;
  let text: string;
  try {
    response = await fetch(url, options);
    text = await response.text();
  } catch (cause) {
    throw new Error(`The backend at ${location.host} does not answer. Is crosstrace still running?`, { cause });
  }
  if (response.headers.get("Content-Type") !== "application/json")
    throw new Error(`Something other than the backend answered, with status ${response.status}.`);
  const answer: unknown = JSON.parse(text, options.rounded ? undefined : keepLargeIntegers);
  if (!response.ok) throw new Error((answer as { error: string }).error);
  return answer as T;
}

export function post<T>(route: string, body: object, signal?: AbortSignal): Promise<T> {
  return call(urlOf(route), { method: "POST", body: JSON.stringify(body), signal });
}

export function messageOf(failure: unknown): string {
  return failure instanceof Error ? failure.message : String(failure);
}
