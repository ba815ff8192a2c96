// A bar chart of each sweep's doubt score, overlaid with the slider that seeks through the drive.

import { createElement } from "./shared.js";

const MAX_BAR_COUNT = 600;

// If there are more sweeps than bars, a bar shows the maximum doubt of its sweeps.
function computeBarHeights(doubts) {
  const barCount = Math.min(doubts.length, MAX_BAR_COUNT);
  const getFirstSweep = (bar) => Math.floor((bar * doubts.length) / barCount);
  const getHeight = (bar) => Math.max(...doubts.slice(getFirstSweep(bar), getFirstSweep(bar + 1)));
  return Array.from({ length: barCount }, (_, bar) => getHeight(bar));
}

// Returns { root, setPosition(sweep) }. `onSeek` is called with a sweep's index as the user moves the slider.
export function createTimeline(doubts, onSeek) {
  const heights = computeBarHeights(doubts);
  const axisMax = Math.max(10, 10 * Math.ceil(Math.max(...heights) / 10));
  const formatVertex = (bar, doubt) => `${(100 * bar) / heights.length}% ${100 - (100 * doubt) / axisMax}%`;
  const vertices = heights.flatMap((doubt, bar) => [formatVertex(bar, doubt), formatVertex(bar + 1, doubt)]);
  const chart = createElement("div", { className: "chart" });
  chart.style.clipPath = `polygon(0 100%, ${vertices.join(", ")}, 100% 100%)`;
  const axisLabel = createElement("small", {}, `Doubt, 0 to ${axisMax}`);
  const playhead = createElement("div", { className: "playhead" });
  const slider = createElement("input", { type: "range", max: doubts.length - 1, ariaLabel: "Sweep" });
  slider.oninput = () => onSeek(slider.valueAsNumber);
  return {
    root: createElement("div", { className: "timeline" }, chart, axisLabel, playhead, slider),
    setPosition(sweep) {
      slider.value = sweep;
      playhead.style.left = `${(100 * (sweep + 0.5)) / doubts.length}%`;
    },
  };
}
