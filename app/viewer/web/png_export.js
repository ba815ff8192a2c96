// Renders the viewer as one image: its panes with their titles, the legend and the caption. Lengths are CSS pixels.
//
// A paragraph is a list of spans: { text, isBold, colors, marginRight }. `colors` are drawn as a bar before the text.

/* global getComputedStyle */

import { formatRampValue } from "./legend.js";
import { createElement, formatCssColor } from "./shared.js";

const LINE_HEIGHT = 20;
const MARGIN = 8;
const SWATCH_SIZE = 10;
const RAMP_WIDTH = 140;

function buildLegendSpans({ title, ramp, swatches, hiddenValues }) {
  const heading = { text: title, isBold: true, marginRight: 10 };
  if (ramp) {
    const minSpan = { text: formatRampValue(ramp, 0), marginRight: 4 };
    const maxSpan = { text: formatRampValue(ramp, 255), colors: ramp.stops };
    return [heading, minSpan, maxSpan];
  }
  const spans = swatches
    .filter(({ value }) => !hiddenValues.has(value))
    .map(({ name, detail, rgb }) => ({ text: `${name} ${detail}`, colors: [rgb], marginRight: 12 }));
  return [heading, ...spans, { text: spans.length < swatches.length ? "(the rest are hidden)" : "" }];
}

const getBarWidth = (colors) => (colors.length > 1 ? RAMP_WIDTH : SWATCH_SIZE);

// Returns the spans of all `paragraphs`, wrapped to `width` below `top`, each with its x, baseline y and text indent.
function layOutSpans(paragraphs, measureSpan, width, top) {
  let y = top;
  return paragraphs.flatMap((spans) => {
    let x = MARGIN;
    y += LINE_HEIGHT;
    return spans.map((span) => {
      const indent = span.colors ? getBarWidth(span.colors) + 4 : 0;
      const spanWidth = indent + measureSpan(span);
      if (x > MARGIN && x + spanWidth > width - MARGIN) {
        x = MARGIN;
        y += LINE_HEIGHT;
      }
      const positionedSpan = { ...span, x, y, indent };
      x += spanWidth + (span.marginRight ?? 0);
      return positionedSpan;
    });
  });
}

function drawColorBar(context, { colors, x, y }) {
  const gradient = context.createLinearGradient(x, 0, x + getBarWidth(colors), 0);
  colors.forEach((rgb, index) => gradient.addColorStop(index / (colors.length - 1 || 1), formatCssColor(rgb)));
  context.fillStyle = gradient;
  context.fillRect(x, y - SWATCH_SIZE, getBarWidth(colors), SWATCH_SIZE);
}

// Returns a new canvas, at the resolution of `viewer.canvas`, on which `panes` must have just been drawn.
export function renderImage(viewer, panes) {
  const { clientWidth: width, clientHeight: height } = viewer.stage;
  const { color: textColor, backgroundColor: stageColor, fontFamily } = getComputedStyle(viewer.stage);
  const pageColor = getComputedStyle(viewer.toolbar.firstChild).backgroundColor;
  const canvas = createElement("canvas");
  const context = canvas.getContext("2d");
  const setFont = (isBold) => {
    context.font = `${isBold ? "bold " : ""}13px ${fontFamily}`;
  };
  const measureSpan = ({ text, isBold }) => {
    setFont(isBold);
    return context.measureText(text).width;
  };
  const fillRectangle = (color, ...rectangle) => {
    context.fillStyle = color;
    context.fillRect(...rectangle);
  };
  const captionSpans = viewer.scene.caption.split(" ").map((word) => ({ text: `${word} ` }));
  const paragraphs = [...viewer.getLegendEntries().map(buildLegendSpans), captionSpans];
  const spans = layOutSpans(paragraphs, measureSpan, width, height);

  const scale = viewer.canvas.width / width;
  canvas.width = viewer.canvas.width;
  canvas.height = scale * (spans.at(-1).y + MARGIN);
  context.scale(scale, scale);
  fillRectangle(pageColor, 0, 0, width, canvas.height);
  fillRectangle(stageColor, 0, 0, width, height);
  context.drawImage(viewer.canvas, 0, 0, width, height);
  context.strokeStyle = pageColor;
  context.lineWidth = 2;
  for (const { layer, element } of panes) {
    const { offsetLeft, offsetTop, offsetWidth, offsetHeight } = element;
    context.strokeRect(offsetLeft, offsetTop, offsetWidth, offsetHeight);
    const title = { text: layer.title, isBold: true, x: offsetLeft + MARGIN, y: offsetTop + LINE_HEIGHT, indent: 0 };
    fillRectangle(pageColor, title.x - 4, title.y - 14, measureSpan(title) + 8, LINE_HEIGHT);
    spans.push(title);
  }
  for (const span of spans) {
    if (span.colors) drawColorBar(context, span);
    setFont(span.isBold);
    context.fillStyle = textColor;
    context.fillText(span.text, span.x + span.indent, span.y);
  }
  return canvas;
}
