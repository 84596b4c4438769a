// Light or dark. Until the user chooses, the system does.

import type { JSX } from "preact";

const root = document.documentElement;
root.style.colorScheme = localStorage.getItem("theme") ?? "";

function toggle(): void {
  const isDark = root.style.colorScheme
    ? root.style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.style.colorScheme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.style.colorScheme);
}

export function ThemeSwitch(): JSX.Element {
  return <button onClick={toggle}>Light / dark</button>;
}
