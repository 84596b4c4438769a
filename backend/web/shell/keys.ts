// Keys that work wherever the focus is, except where one is typing.

import { useLayoutEffect } from "preact/hooks";

export function useKeys(actions: Record<string, () => void>): void {
  useLayoutEffect(() => {
    const onKey = (event: KeyboardEvent) => {
      const isTyping = (event.target as Element).closest(
        "input:not([type=checkbox]), select, [contenteditable], dialog",
      );
      const action = actions[event.key];
      if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    };
    document.addEventListener("keydown", onKey);
    return () => document.removeEventListener("keydown", onKey);
  }, [actions]);
}
