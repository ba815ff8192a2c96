// The text of the tooltip for the point under the pointer.

import { formatRampValue } from "./legend.js";

function formatLayerValue(layer, point) {
  const value = layer.values[point];
  return layer.ramp ? formatRampValue(layer.ramp, value) : layer.swatches.find((swatch) => swatch.value === value).name;
}

// Returns x, y and z as text: in the coordinates of the source file if the scene has a `source` transform.
function formatCoordinates(position, source) {
  if (!source) return position.map((value) => value.toFixed(3));
  const projectOntoAxis = (axis) => position.reduce((sum, value, row) => sum + value * source.axes[row][axis], 0);
  return source.origin.map((origin, axis) => (origin + projectOntoAxis(axis)).toFixed(source.decimals));
}

// Returns [label, text] pairs for a result of `Viewer.pickPoint`.
// A layer's `hover` is "all" if it is listed in every pane of its cloud, and "own" if only in a pane that shows it.
export function buildTooltipLines({ layer: paneLayer, point, position, intensity }, layers, source) {
  const listedLayers = layers
    .filter((layer) => layer.cloud === paneLayer.cloud)
    .filter((layer) => layer.hover === "all" || (layer.hover === "own" && layer === paneLayer));
  const [x, y, z] = position;
  return [
    ...listedLayers.map((layer) => [layer.title, formatLayerValue(layer, point)]),
    ["x, y, z", formatCoordinates(position, source).join(", ")],
    ...(intensity.length ? [["Intensity", String(Number(intensity[point].toPrecision(6)))]] : []),
    ["Range", `${Math.hypot(x, y, z - (source?.sensor_z ?? 0)).toFixed(1)} m`],
  ];
}
