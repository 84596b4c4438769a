// The time axis of the timeline and the swimlanes, and the ways to zoom it.

import { ticks } from "d3-array";
import type { JSX } from "preact";
import { useState } from "preact/hooks";

import { tickText } from "../parts/format";
import { useKeys } from "../shell/keys";
import type { Span, ViewProps } from "./model";

const NARROWEST = 100;
const PIXELS_A_TICK = 110;

/** From 0 at the span's start to 1 at its end. What lies far outside is drawn as if just outside. */
export function shareOf(time: number, [from, to]: Span): number {
  return Math.min(Math.max((time - from) / (to - from), -0.02), 1.02);
}

export function ticksOf([from, to]: Span, width: number): number[] {
  return ticks(from, to, Math.max(2, width / PIXELS_A_TICK));
}

function show({ whole, zoomTo }: ViewProps, from: number, length: number): void {
  const start = Math.min(Math.max(from, whole[0]), whole[1] - length);
  zoomTo(length < whole[1] - whole[0] ? [start, start + length] : undefined);
}

function scale(view: ViewProps, factor: number, about: number): void {
  const [from, to] = view.span;
  const length = Math.max((to - from) * factor, NARROWEST);
  show(view, from + about * (to - from - length), length);
}

function move(view: ViewProps, share: number): void {
  const [from, to] = view.span;
  show(view, from + share * (to - from), to - from);
}

function shareAt(event: MouseEvent, axis: Element): number {
  const { left, width } = axis.getBoundingClientRect();
  return Math.min(Math.max((event.clientX - left) / width, 0), 1);
}

/** For the element that holds the axis and all that is drawn against it. */
export function onWheel(view: ViewProps, event: JSX.TargetedWheelEvent<HTMLElement>): void {
  const axis = event.currentTarget.querySelector(".time-axis");
  const zooms = event.ctrlKey || event.metaKey;
  if (!axis || (!zooms && Math.abs(event.deltaX) <= Math.abs(event.deltaY))) return;
  event.preventDefault();
  if (zooms) scale(view, 1.003 ** event.deltaY, shareAt(event, axis));
  else move(view, event.deltaX / axis.clientWidth);
}

export function TimeAxis({ view, width }: { view: ViewProps; width: number }): JSX.Element {
  const { span, selected } = view;
  const [drag, setDrag] = useState<Span>();
  const [start, end] = selected
    ? [selected.start + view.shiftOf(selected), selected.end + view.shiftOf(selected)]
    : span;
  const centre = (shareOf(start, span) + shareOf(end, span)) / 2;
  const length = Math.max(1.1 * (end - start), 10 * NARROWEST);
  useKeys({
    w: () => scale(view, 0.7, centre),
    s: () => scale(view, 1 / 0.7, centre),
    a: () => move(view, -0.2),
    d: () => move(view, 0.2),
    f: () => show(view, (start + end - length) / 2, length),
    0: () => view.zoomTo(),
  });

  const [low, high] = drag ? [Math.min(...drag), Math.max(...drag)] : [0, 0];
  const onPointerDown = (event: JSX.TargetedPointerEvent<HTMLElement>) => {
    event.currentTarget.setPointerCapture(event.pointerId);
    const at = shareAt(event, event.currentTarget);
    setDrag([at, at]);
  };
  const onPointerUp = () => {
    const all = span[1] - span[0];
    if (high - low > 0.005) show(view, span[0] + low * all, Math.max((high - low) * all, NARROWEST));
    setDrag(undefined);
  };
  return (
    <div
      class="time-axis"
      title="Drag to zoom"
      onPointerDown={onPointerDown}
      onPointerUp={onPointerUp}
      onPointerMove={(event) => drag && setDrag([drag[0], shareAt(event, event.currentTarget)])}
    >
      {ticksOf(span, width)
        .filter((time) => (1 - shareOf(time, span)) * width > 36)
        .map((time) => (
          <span style={{ left: `${100 * shareOf(time, span)}%` }}>{tickText(time)}</span>
        ))}
      {drag && <i style={{ left: `${100 * low}%`, width: `${100 * (high - low)}%` }} />}
    </div>
  );
}
