// The entry point of the drive player. It fetches sweeps itself, since a Streamlit rerun for each would be too slow.

/* global fetch, performance */

import { createElement, decodeMessage, storeCloud } from "./shared.js";
import { createTimeline } from "./timeline.js";
import { Viewer } from "./viewer.js";

const PREFETCH_COUNT = 3;
const SWEEP_INTERVAL_MS = 100;
const REPORT_DEBOUNCE_MS = 300;
const DEGRADED_STRIDE = 3; // once playback falls behind, only every third point is drawn until it is paused
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// Resolves to { message } with the decoded sweep, or to { error } with a text for the user. Never rejects.
async function fetchSweep(url) {
  try {
    const response = await fetch(url);
    return response.ok ? { message: decodeMessage(await response.arrayBuffer()) } : { error: await response.text() };
  } catch {
    return { error: "The dashboard does not answer." };
  }
}

class Player {
  constructor(parent, drive) {
    this.drive = drive;
    this.sweep = drive.sweep;
    this.playbackToken = null; // identifies the running `play` loop; null while paused
    this.requestsBySweep = new Map();
    this.reportedSweeps = new Set(); // reported to the page, and not yet echoed back
    const createButton = (label, onclick) => createElement("button", { onclick }, label);
    this.playButton = createButton("Play", () => (this.playbackToken ? this.seek(this.sweep) : this.play()));
    const toolbar = createElement(
      "div",
      { className: "toolbar" },
      this.playButton,
      createButton("Previous", () => this.seek(this.sweep - 1)),
      createButton("Next", () => this.seek(this.sweep + 1)),
      createElement("small", {}, "Most doubtful:"),
      ...drive.worst.map(([sweep, name]) => createButton(name, () => this.seek(sweep))),
    );
    this.timeline = createTimeline(drive.doubts, (sweep) => this.seek(sweep));
    this.status = createElement("p", { className: "status" });
    this.root = createElement("div", { className: "viewer player" }, toolbar, this.timeline.root, this.status);
    parent.append(this.root);
    this.viewer = new Viewer(this.root);
    this.showSweep(this.sweep);
  }

  // The page requests a sweep after the browser's Back button or a link. It also echoes reported sweeps, possibly
  // late, and those are ignored.
  update(drive, setStateValue) {
    const isEcho = this.reportedSweeps.delete(drive.sweep);
    const isNewRequest = !isEcho && drive.sweep !== this.drive.sweep;
    this.drive = drive;
    this.setStateValue = setStateValue;
    if (isNewRequest && drive.sweep !== this.sweep) this.showSweep(drive.sweep);
  }

  // Returns the promise of `fetchSweep`, and starts the request unless it is cached.
  requestSweep(sweep) {
    if (!this.requestsBySweep.has(sweep)) this.requestsBySweep.set(sweep, fetchSweep(`${this.drive.address}/${sweep}`));
    return this.requestsBySweep.get(sweep);
  }

  async showSweep(sweep) {
    this.sweep = sweep;
    this.timeline.setPosition(sweep);
    await this.currentRequest; // one request at a time, so that dragging the slider skips sweeps
    if (sweep !== this.sweep) return;
    this.currentRequest = this.requestSweep(sweep);
    const { message, error } = await this.currentRequest;
    for (const cachedSweep of this.requestsBySweep.keys()) {
      if (cachedSweep <= sweep || cachedSweep > sweep + PREFETCH_COUNT) this.requestsBySweep.delete(cachedSweep);
    }
    if (message) {
      // The body is a scene message of `header.scene` bytes, followed by a cloud message.
      storeCloud(message.body.subarray(message.header.scene));
      this.viewer.update(message.body.subarray(0, message.header.scene), () => {});
    }
    this.viewer.root.style.visibility = message ? "" : "hidden";
    this.status.textContent = message ? this.viewer.scene.caption : error;
    this.status.dataset.sweep = sweep;
  }

  async play() {
    const lastSweep = this.drive.doubts.length - 1;
    const token = Symbol("playback");
    this.playbackToken = token;
    this.playButton.textContent = "Pause";
    const firstSweep = this.sweep < lastSweep ? this.sweep + 1 : 0;
    for (let sweep = firstSweep; this.playbackToken === token && this.root.isConnected; sweep++) {
      if (sweep > lastSweep) return this.seek(lastSweep);
      const deadline = performance.now() + SWEEP_INTERVAL_MS;
      const lastPrefetchedSweep = Math.min(sweep + PREFETCH_COUNT, lastSweep);
      for (let index = sweep; index <= lastPrefetchedSweep; index++) this.requestSweep(index);
      await this.showSweep(sweep);
      await new Promise(requestAnimationFrame); // so that every sweep is drawn
      const isLate = performance.now() > deadline + SWEEP_INTERVAL_MS;
      if (this.playbackToken === token && isLate) this.viewer.renderer.stride = DEGRADED_STRIDE;
      await sleep(deadline - performance.now());
    }
  }

  // Pauses at `requestedSweep`, clamped to the drive, and reports it to the page unless another seek follows soon.
  async seek(requestedSweep) {
    const sweep = Math.min(Math.max(requestedSweep, 0), this.drive.doubts.length - 1);
    this.playbackToken = null;
    this.playButton.textContent = "Play";
    this.viewer.renderer.stride = 1;
    this.viewer.requestRedraw();
    await this.showSweep(sweep);
    await sleep(REPORT_DEBOUNCE_MS);
    if (sweep !== this.sweep || this.playbackToken) return;
    if (sweep !== this.drive.sweep) this.reportedSweeps.add(sweep);
    this.setStateValue("stop", { sweep, at: Date.now() });
  }
}

export default function renderPlayer({ data, parentElement, setStateValue }) {
  if (parentElement.squallPlayer?.drive.address !== data.address) {
    parentElement.squallPlayer?.root.remove();
    parentElement.squallPlayer = new Player(parentElement, data);
  }
  parentElement.squallPlayer.update(data, setStateValue);
}
