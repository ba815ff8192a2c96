// The colour legend: its data, which the PNG export also uses, and its DOM rows.

import { createElement, formatCssColor } from "./shared.js";

export const CLASS_LEGEND_NAME = "Classes";

// All class layers share one legend, and therefore one set of hidden values.
export const getLegendName = (layer) => (layer.classes ? CLASS_LEGEND_NAME : layer.title);

// Returns the quantity, with its unit, that the byte `value` (0 to 255) encodes on a colour ramp.
export function formatRampValue(ramp, value) {
  const quantity = ramp.low + ((ramp.high - ramp.low) * value) / 255;
  const decimalCount = ramp.unit === "%" ? 0 : ramp.unit ? 1 : 2;
  const suffix = ramp.capped && value === 255 ? " or more" : "";
  return quantity.toFixed(decimalCount) + ramp.unit + suffix;
}

function createRampElement(ramp) {
  const bar = createElement("span", { className: "ramp" });
  bar.style.background = `linear-gradient(to right, ${ramp.stops.map(formatCssColor).join(", ")})`;
  return createElement("span", {}, formatRampValue(ramp, 0), bar, formatRampValue(ramp, 255));
}

function createSwatchButton({ value, name, rgb, detail }, hiddenValues, setHiddenValues) {
  const colorBox = createElement("i");
  colorBox.style.background = formatCssColor(rgb);
  const button = createElement("button", { title: "Click to hide. Shift-click to show only this." }, colorBox, name);
  button.append(" ", createElement("small", {}, detail));
  button.setAttribute("aria-pressed", !hiddenValues.has(value));
  button.onclick = (event) => {
    const newHiddenValues = new Set(event.shiftKey ? Array(256).keys() : hiddenValues);
    if (newHiddenValues.has(value)) newHiddenValues.delete(value);
    else newHiddenValues.add(value);
    setHiddenValues(newHiddenValues);
  };
  return button;
}

// Returns one { name, title, ramp, swatches, hiddenValues } for each legend of `layers`.
// Where layers share a legend, the details beside the swatches are those of the first layer.
export function buildLegendEntries(layers, hiddenValuesByLegend) {
  return [...new Set(layers.map(getLegendName))].map((name) => {
    const [firstLayer, ...otherLayers] = layers.filter((layer) => getLegendName(layer) === name);
    const otherSwatches = otherLayers.flatMap((layer) => layer.swatches.map((swatch) => ({ ...swatch, detail: "" })));
    const swatchesByValue = new Map([...otherSwatches, ...firstLayer.swatches].map((swatch) => [swatch.value, swatch]));
    return {
      name,
      title: firstLayer.classes && otherLayers.length ? `${name} (figures: ${firstLayer.title})` : name,
      ramp: firstLayer.ramp,
      swatches: [...swatchesByValue.values()].sort((a, b) => a.value - b.value),
      hiddenValues: hiddenValuesByLegend.get(name) ?? new Set(),
    };
  });
}

// Returns the element for one legend entry. A click calls `setHiddenValues` with the new Set.
export function createLegendRow({ title, ramp, swatches, hiddenValues }, setHiddenValues) {
  const row = createElement("div", {}, createElement("b", {}, title));
  if (ramp) row.append(createRampElement(ramp));
  else row.append(...swatches.map((swatch) => createSwatchButton(swatch, hiddenValues, setHiddenValues)));
  if (hiddenValues.size) {
    const onclick = () => setHiddenValues(new Set());
    row.append(createElement("button", { className: "show-all", onclick }, "Show all"));
  }
  return row;
}
