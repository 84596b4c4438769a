// A row of buttons, of which one is down.

import type { JSX } from "preact";

interface Props<Key> {
  label: string;
  options: readonly (readonly [key: Key, title: string])[];
  value: Key;
  onChoose: (key: Key) => void;
}

export function Choice<Key>({ label, options, value, onChoose }: Props<Key>): JSX.Element {
  return (
    <span class="choice" role="group" aria-label={label}>
      {options.map(([key, title]) => (
        <button type="button" aria-pressed={key === value} onClick={() => onChoose(key)}>
          {title}
        </button>
      ))}
    </span>
  );
}
