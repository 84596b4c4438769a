// The layers, from the top down, and their colours.

import type { JSX } from "preact";

export const LAYERS = ["app", "db", "http", "tls", "dns", "tcp", "udp", "ip"];

/** Sets `--layer` for an element and all in it. What has no layer, as time on the network has none, is neutral. */
export function tint(layer: string | null | undefined): Record<string, string> {
  return { "--layer": `var(--${layer && LAYERS.includes(layer) ? layer : "neutral"})` };
}

export function LayerName({ layer }: { layer: string }): JSX.Element {
  return (
    <span class="layer-name" style={tint(layer)}>
      {layer}
    </span>
  );
}

export function LayerLegend({ of }: { of: (string | null)[] }): JSX.Element {
  return (
    <span class="legend">
      {LAYERS.filter((layer) => of.includes(layer)).map((layer) => (
        <LayerName layer={layer} />
      ))}
    </span>
  );
}
