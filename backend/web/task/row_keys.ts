// Moving the selection with the keyboard, which is the same in every view of a task.

import { useKeys } from "../shell/keys";
import type { Item, ViewProps } from "./model";

/** `toggle` opens or closes a row, and says whether that changed anything. */
export function useRowKeys(
  { selected, select }: ViewProps,
  shown: Item[],
  toggle?: (item: Item, closes: boolean) => boolean,
): void {
  const step = (by: number) => () => select(shown[selected ? shown.indexOf(selected) + by : 0] ?? selected);
  const up = () => {
    if (!selected || toggle?.(selected, true)) return;
    select(shown.findLast((item) => item.index < selected.index && item.after > selected.index) ?? selected);
  };
  const down = () => {
    if (selected && !toggle?.(selected, false))
      select(shown.find(({ index }) => index > selected.index && index < selected.after) ?? selected);
  };
  useKeys({
    ArrowUp: step(-1),
    k: step(-1),
    ArrowDown: step(1),
    j: step(1),
    ArrowLeft: up,
    ArrowRight: down,
    Home: () => select(shown[0]),
    End: () => select(shown.at(-1)),
  });
}
