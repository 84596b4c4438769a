// A drawing that can be dragged and zoomed, and that need only draw what is in sight.

import { select } from "d3-selection";
import { zoom, zoomIdentity, zoomTransform, type D3ZoomEvent } from "d3-zoom";
import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";

import { useKeys } from "../shell/keys";
import { useViewport } from "./use_viewport";

const MARGIN = 24;
const SMALLEST_SCALE = 0.15;
const SMALLEST_LEGIBLE_SCALE = 0.62;

export interface Box {
  x: number;
  y: number;
  width: number;
  height: number;
}

export function overlaps(a: Box, b: Box): boolean {
  return a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
}

interface Props {
  label: string;
  width: number;
  height: number;
  /** It is brought into sight whenever it changes. */
  focus?: Box;
  /** If the drawing is too wide to fit, this x is in the middle at first. */
  centre?: number;
  children: (visible: Box, scale: number) => ComponentChildren;
}

export function PanZoom({ label, width, height, focus, centre = 0, children }: Props): JSX.Element {
  const holder = useRef<HTMLDivElement>(null);
  const room = useViewport(holder);
  const [transform, setTransform] = useState(zoomIdentity);
  const { behaviour, target } = useMemo(
    () => ({
      behaviour: zoom<HTMLDivElement, unknown>()
        .scaleExtent([SMALLEST_SCALE, 2.5])
        .on("zoom", (event: D3ZoomEvent<HTMLDivElement, unknown>) => setTransform(event.transform)),
      target: () => select(holder.current as HTMLDivElement),
    }),
    [],
  );

  const fit = useMemo(
    () => (smallest: number) => {
      const { clientWidth, clientHeight } = holder.current as HTMLDivElement;
      const scale = Math.max(
        smallest,
        Math.min(1.15, (clientWidth - 2 * MARGIN) / width, (clientHeight - 2 * MARGIN) / height),
      );
      const corner = (space: number, size: number) => Math.max(MARGIN, (space - size * scale) / 2);
      const fits = width * scale <= clientWidth;
      const left = fits ? corner(clientWidth, width) : Math.min(MARGIN, clientWidth / 2 - centre * scale);
      behaviour.transform(target(), zoomIdentity.translate(left, corner(clientHeight, height)).scale(scale));
    },
    [behaviour, target, width, height, centre],
  );

  useLayoutEffect(() => {
    target().call(behaviour);
    fit(SMALLEST_LEGIBLE_SCALE);
  }, [behaviour, target, fit]);

  useLayoutEffect(() => {
    const element = holder.current;
    if (!focus || !element) return;
    const [x, y] = [focus.x + focus.width / 2, focus.y + focus.height / 2];
    const [left, top] = zoomTransform(element).apply([x, y]);
    const isInSight = (at: number, space: number) => at > MARGIN && at < space - MARGIN;
    if (!isInSight(left, element.clientWidth) || !isInSight(top, element.clientHeight))
      behaviour.translateTo(target(), x, y);
  }, [behaviour, target, focus]);

  const scaleBy = (factor: number) => () => behaviour.scaleBy(target(), factor);
  const moveBy = (x: number, y: number) => () => behaviour.translateBy(target(), x / transform.k, y / transform.k);
  const showFocus = () => {
    if (!focus) return;
    behaviour.scaleTo(target(), 1);
    behaviour.translateTo(target(), focus.x + focus.width / 2, focus.y + focus.height / 2);
  };
  const showWhole = () => fit(SMALLEST_SCALE);
  useKeys({
    w: scaleBy(1.3),
    s: scaleBy(1 / 1.3),
    a: moveBy(200, 0),
    d: moveBy(-200, 0),
    W: moveBy(0, 150),
    S: moveBy(0, -150),
    f: showFocus,
    0: showWhole,
  });

  const visible = {
    x: transform.invertX(0),
    y: transform.invertY(0),
    width: room.width / transform.k,
    height: room.height / transform.k,
  };
  return (
    <div class="pan-zoom">
      <div ref={holder}>
        <svg role="group" aria-label={label}>
          <Arrowheads />
          <g transform={transform.toString()}>{children(visible, transform.k)}</g>
        </svg>
      </div>
      <span class="zoom-buttons">
        <button onClick={scaleBy(1.3)} aria-label="Zoom in">
          +
        </button>
        <button onClick={scaleBy(1 / 1.3)} aria-label="Zoom out">
          −
        </button>
        <button onClick={showWhole}>Fit</button>
      </span>
    </div>
  );
}

/** For the class `edge`. */
export function Arrowheads(): JSX.Element {
  return (
    <defs>
      {["head", "selected-head", "bad-head"].map((id) => (
        <marker
          id={id}
          viewBox="0 0 8 8"
          refX="7"
          refY="4"
          markerWidth="8"
          markerHeight="8"
          markerUnits="userSpaceOnUse"
          orient="auto"
        >
          <path d="M0 .5L8 4L0 7.5z" />
        </marker>
      ))}
    </defs>
  );
}
