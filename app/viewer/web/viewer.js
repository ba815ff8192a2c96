// The viewer: up to four panes that each show one layer of a scene, with a shared camera, a toolbar and a legend.

import { getCameraPresets, getProjectionMatrix } from "./camera.js";
import { buildStandalonePage, downloadBlob, restoreSnapshot } from "./html_export.js";
import { CLASS_LEGEND_NAME, buildLegendEntries, createLegendRow, getLegendName } from "./legend.js";
import { renderImage } from "./png_export.js";
import { attachPointerHandlers, findNearestPoint } from "./pointer.js";
import { createElement, decodeMessage, getSharedState } from "./shared.js";
import { SoftwareRenderer } from "./software_renderer.js";
import { buildTooltipLines } from "./tooltip.js";
import { PALETTE_ROW_BYTES, WebGLRenderer, isPointVisible } from "./webgl_renderer.js";

const MAX_PANE_COUNT = 4;
const LAYER_PALETTE_BYTES = 256 * 3;
const SPARSE_POINT_COUNT = 5000; // a cloud with fewer points is drawn with larger points
const TOOLTIP_OFFSET = 14; // CSS pixels from the pointer
const CONTROLS_HINT = "Drag to orbit, Shift-drag to pan, scroll to zoom, double-click to centre";
const isJsonEqual = (a, b) => JSON.stringify(a) === JSON.stringify(b);

// Returns the layers by title. For each layer, `body` holds an RGB palette and then one byte for each point.
function unpackLayers(layerHeaders, body) {
  let offset = 0;
  const readBytes = (length) => {
    offset += length;
    return body.subarray(offset - length, offset);
  };
  const layers = new Map();
  for (const layer of layerHeaders) {
    layers.set(layer.title, { ...layer, palette: readBytes(LAYER_PALETTE_BYTES), values: readBytes(layer.count) });
  }
  return layers;
}

// Returns the renderers' 256x2 RGBA palette. Each of the two Sets may be undefined.
function buildPaletteTexture(layerPalette, hiddenValues, hiddenClasses) {
  const texture = new Uint8Array(2 * PALETTE_ROW_BYTES);
  for (let value = 0; value < 256; value++) {
    texture.set(layerPalette.subarray(3 * value, 3 * value + 3), 4 * value);
    texture[4 * value + 3] = hiddenValues?.has(value) ? 0 : 255;
    texture[PALETTE_ROW_BYTES + 4 * value + 3] = hiddenClasses?.has(value) ? 0 : 255;
  }
  return texture;
}

// Returns the tooltip's position on one axis: after the pointer, or before it if it would overflow the stage.
function getTooltipPosition(pointerPosition, tooltipSize, stageSize) {
  const position = pointerPosition + TOOLTIP_OFFSET;
  return position + tooltipSize > stageSize ? pointerPosition - TOOLTIP_OFFSET - tooltipSize : position;
}

export class Viewer {
  constructor(parent) {
    this.canvas = createElement("canvas");
    this.paneGrid = createElement("div", { className: "panes" });
    this.tooltip = createElement("div", { className: "tip", hidden: true });
    this.toolbar = createElement("div", { className: "toolbar" });
    this.legend = createElement("div", { className: "legend" });
    this.stage = createElement("div", { className: "stage" }, this.canvas, this.paneGrid, this.tooltip);
    this.root = createElement("div", { className: "viewer" }, this.toolbar, this.stage, this.legend);
    parent.append(this.root);
    const gl = this.canvas.getContext("webgl2", { antialias: false });
    this.renderer = gl ? new WebGLRenderer(gl) : new SoftwareRenderer(this.canvas.getContext("2d"));
    // Without preventDefault, the browser would never restore a lost context.
    this.canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
    this.canvas.addEventListener("webglcontextrestored", () => {
      this.renderer = new WebGLRenderer(gl);
      this.requestRedraw();
    });
    new ResizeObserver(() => this.requestRedraw()).observe(this.stage);
  }

  // Shows the scene in `sceneMessage`. `setStateValue(name, value)` reports the user's choice of panes to the page.
  // The user's panes are kept until the scene's default panes change. The user's camera is kept until both the
  // scene's default camera and its subject change.
  update(sceneMessage, setStateValue) {
    const { header: scene, body } = decodeMessage(sceneMessage);
    if (isJsonEqual(scene, this.scene)) return; // a rerun that changed nothing
    const state = getSharedState(scene.key);
    Object.assign(this, { state, setStateValue, sceneMessage, scene, layers: unpackLayers(scene.layers, body) });

    const isNewSubject = !scene.subject || scene.subject !== state.subject;
    if (isNewSubject && !isJsonEqual(state.defaultCamera, scene.camera)) {
      state.defaultCamera = scene.camera;
      state.camera = scene.camera;
    }
    state.subject = scene.subject;
    const hasNewDefaultPanes = !isJsonEqual(state.defaultPaneTitles, scene.panes);
    if (hasNewDefaultPanes || !state.paneTitles.every((title) => this.layers.has(title))) {
      state.defaultPaneTitles = scene.panes;
      state.paneTitles = scene.panes;
    }
    state.onCloudChange = () => this.requestRedraw();

    // Controls are rebuilt only if their inputs changed, so that a drag or an open menu survives a drive's next sweep.
    if (!isJsonEqual(this.getControlInputs(), this.renderedControlInputs)) this.renderControls();
    else if (!isJsonEqual(this.getLegendEntries(), this.renderedLegendEntries)) this.renderLegend();
    this.requestRedraw();
  }

  setPanes(paneTitles) {
    this.state.paneTitles = paneTitles;
    this.renderControls();
    // Report after the next frame, since reporting reruns the page.
    const reportPanes = () => this.setStateValue("shown", { panes: paneTitles, offered: this.state.defaultPaneTitles });
    requestAnimationFrame(() => setTimeout(reportPanes));
  }

  updateCamera(transform) {
    this.state.camera = transform(this.state.camera);
    this.requestRedraw();
  }

  // Returns everything that the toolbar and the panes' controls depend on.
  getControlInputs() {
    const { paneTitles, defaultCamera } = this.state;
    return { paneTitles, defaultCamera, layerTitles: [...this.layers.keys()], sensorZ: this.scene.source?.sensor_z };
  }

  // Rebuilds the toolbar, the panes' elements and the legend.
  renderControls() {
    this.renderedControlInputs = this.getControlInputs();
    const { paneTitles, defaultCamera, layerTitles, sensorZ } = this.renderedControlInputs;
    const buttons = Object.entries(getCameraPresets(defaultCamera, sensorZ ?? 0)).map(([name, camera]) =>
      createElement("button", { onclick: () => this.updateCamera(() => camera) }, name),
    );
    const unusedTitle = layerTitles.find((title) => !paneTitles.includes(title));
    const canAddPane = paneTitles.length < MAX_PANE_COUNT && unusedTitle;
    const addPane = () => this.setPanes([...paneTitles, unusedTitle]);
    buttons.push(createElement("button", { disabled: !canAddPane, onclick: addPane }, "Add a pane"));
    buttons.push(createElement("button", { onclick: () => this.savePng() }, "Save PNG"));
    if (globalThis.squallSource) buttons.push(createElement("button", { onclick: () => this.saveHtml() }, "Save HTML"));
    this.toolbar.replaceChildren(...buttons, createElement("small", {}, CONTROLS_HINT));
    this.paneGrid.dataset.count = paneTitles.length;
    this.paneGrid.replaceChildren(...paneTitles.map((_, paneIndex) => this.createPaneElement(paneIndex)));
    this.renderLegend();
  }

  getLegendEntries() {
    const layers = this.state.paneTitles.map((title) => this.layers.get(title));
    return buildLegendEntries(layers, this.state.hiddenValuesByLegend);
  }

  renderLegend() {
    const createRow = (entry) =>
      createLegendRow(entry, (hiddenValues) => {
        this.state.hiddenValuesByLegend.set(entry.name, hiddenValues);
        this.renderLegend();
      });
    this.renderedLegendEntries = this.getLegendEntries();
    this.legend.replaceChildren(...this.renderedLegendEntries.map(createRow));
    this.requestRedraw();
  }

  // WebGL discards a frame once it is displayed, so this draws a new one, at a pixel ratio of at least 2 for print.
  savePng() {
    const panes = this.getAllPaneData();
    if (!panes) return;
    this.draw(panes, Math.max(devicePixelRatio, 2));
    const image = renderImage(this, panes);
    this.requestRedraw();
    image.toBlob((blob) => downloadBlob(blob, `${this.scene.name}.png`));
  }

  saveHtml() {
    if (this.getAllPaneData()) downloadBlob(buildStandalonePage(this), `${this.scene.name}.html`);
  }

  createPaneElement(paneIndex) {
    const { paneTitles } = this.state;
    const layerSelect = createElement("select", { ariaLabel: `Colour pane ${paneIndex + 1} by` });
    for (const title of this.layers.keys()) {
      layerSelect.append(new Option(title, title, false, title === paneTitles[paneIndex]));
    }
    layerSelect.onchange = () => this.setPanes(paneTitles.with(paneIndex, layerSelect.value));
    const header = createElement("div", { className: "pane-header" }, layerSelect);
    if (paneTitles.length > 1) {
      const closePane = () => this.setPanes(paneTitles.toSpliced(paneIndex, 1));
      header.append(createElement("button", { ariaLabel: `Close pane ${paneIndex + 1}`, onclick: closePane }, "×"));
    }
    const surface = createElement("div", { className: "surface" });
    attachPointerHandlers(surface, {
      updateCamera: (transform) => this.updateCamera(transform),
      onHover: (x, y) => this.updateTooltip(paneIndex, x, y),
      onHoverEnd: () => (this.tooltip.hidden = true),
      onDoubleClick: (x, y) => {
        const hit = this.pickPoint(paneIndex, x, y);
        if (hit) this.updateCamera((camera) => ({ ...camera, target: hit.position }));
      },
    });
    return createElement("div", { className: "pane" }, surface, header);
  }

  // Returns what is needed to draw a pane, or null if its cloud has not arrived yet.
  getPaneData(paneIndex) {
    const { paneTitles, clouds, hiddenValuesByLegend, camera } = this.state;
    const layer = this.layers.get(paneTitles[paneIndex]);
    const cloud = clouds[layer.cloud];
    if (cloud?.digest !== this.scene.clouds[layer.cloud]) return null;
    // In a pane that does not show classes, a point is visible if its predicted class or its true class is visible.
    const classLayers = [...this.layers.values()].filter((other) => other.classes && other.cloud === layer.cloud);
    const [classLayerA, classLayerB = classLayerA] = layer.classes ? [layer] : classLayers;
    const hasClassPane = paneTitles.some((title) => this.layers.get(title).classes);
    const hiddenClasses = hasClassPane ? hiddenValuesByLegend.get(CLASS_LEGEND_NAME) : undefined;
    const element = this.paneGrid.children[paneIndex];
    return {
      layer,
      element,
      palette: buildPaletteTexture(layer.palette, hiddenValuesByLegend.get(getLegendName(layer)), hiddenClasses),
      xyz: cloud.xyz,
      intensity: cloud.intensity,
      attributes: [layer.values, classLayerA.values, classLayerB.values],
      projection: getProjectionMatrix(camera, element.clientWidth / element.clientHeight),
    };
  }

  // Returns the data of every pane, or null until all of the scene's clouds have arrived.
  getAllPaneData() {
    const hasAllClouds = this.scene?.clouds.every((digest, index) => this.state.clouds[index]?.digest === digest);
    return hasAllClouds ? this.state.paneTitles.map((_, paneIndex) => this.getPaneData(paneIndex)) : null;
  }

  // Schedules at most one `draw` for the next animation frame.
  requestRedraw() {
    this.frameRequestId ??= requestAnimationFrame(() => {
      this.frameRequestId = null;
      const panes = this.getAllPaneData();
      if (panes) this.draw(panes, devicePixelRatio);
    });
  }

  draw(panes, pixelRatio) {
    const toCanvasPixels = (length) => Math.round(length * pixelRatio);
    const width = toCanvasPixels(this.stage.clientWidth);
    const height = toCanvasPixels(this.stage.clientHeight);
    if (width !== this.canvas.width || height !== this.canvas.height) Object.assign(this.canvas, { width, height });
    for (const pane of panes) {
      const { offsetLeft, offsetTop, offsetWidth, offsetHeight } = pane.element;
      const offsetBottom = this.stage.clientHeight - offsetTop - offsetHeight;
      pane.viewport = [offsetLeft, offsetBottom, offsetWidth, offsetHeight].map(toCanvasPixels);
    }
    const isSparse = panes[0].xyz.length < 3 * SPARSE_POINT_COUNT;
    const pointSize = isSparse ? 5 : panes.length > 2 ? 1.6 : 2;
    this.renderer.draw(panes, pixelRatio * pointSize, this.state.camera.distance);
    this.canvas.dataset.drawn = `${this.scene.clouds} ${this.state.paneTitles}`; // tests and benchmarks wait for this
  }

  // Returns the pane's data with the index (`point`) and `position` of the visible point at (x, y), or null.
  pickPoint(paneIndex, x, y) {
    const pane = this.getPaneData(paneIndex);
    if (!pane) return null;
    const { xyz, projection, element } = pane;
    const isVisible = (point) => isPointVisible(pane, point);
    const point = findNearestPoint(xyz, projection, isVisible, x, y, element.clientWidth, element.clientHeight);
    return point < 0 ? null : { ...pane, point, position: [...xyz.subarray(3 * point, 3 * point + 3)] };
  }

  updateTooltip(paneIndex, x, y) {
    const { tooltip, stage } = this;
    const hit = this.pickPoint(paneIndex, x, y);
    tooltip.hidden = !hit;
    if (!hit) return;
    const createLine = ([label, text]) => createElement("div", {}, `${label}: `, createElement("b", {}, text));
    tooltip.replaceChildren(...buildTooltipLines(hit, [...this.layers.values()], this.scene.source).map(createLine));
    const { offsetLeft, offsetTop } = hit.element;
    tooltip.style.left = `${getTooltipPosition(offsetLeft + x, tooltip.offsetWidth, stage.clientWidth)}px`;
    tooltip.style.top = `${getTooltipPosition(offsetTop + y, tooltip.offsetHeight, stage.clientHeight)}px`;
  }
}

// The entry point of a page made by `buildStandalonePage`.
export function showSavedViewer(snapshot) {
  new Viewer(document.body).update(restoreSnapshot(snapshot), () => {});
}
