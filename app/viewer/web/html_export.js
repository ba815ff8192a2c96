// Exports the viewer as a standalone HTML page: its own source, the scene, and the camera, panes and hidden values.

/* global Blob, URL, atob, btoa, getComputedStyle */

import { createElement, decodeMessage, getSharedState, storeCloud } from "./shared.js";

const THEME_VARIABLES = [
  "--st-text-color",
  "--st-background-color",
  "--st-secondary-background-color",
  "--st-border-color",
  "--st-primary-color",
];
const OFFLINE_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";
const BASE64_CHUNK_BYTES = 8192; // a call takes a limited number of arguments

function encodeBase64(message) {
  const bytes = new Uint8Array(message);
  const chunks = [];
  for (let offset = 0; offset < bytes.length; offset += BASE64_CHUNK_BYTES) {
    chunks.push(String.fromCharCode(...bytes.subarray(offset, offset + BASE64_CHUNK_BYTES)));
  }
  return btoa(chunks.join(""));
}

const decodeBase64 = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));

// Takes a Viewer, and returns the page as a Blob.
export function buildStandalonePage({ root, scene, sceneMessage, state }) {
  const { camera, defaultCamera, paneTitles, defaultPaneTitles, subject } = state;
  const snapshotJson = JSON.stringify({
    sceneMessage: encodeBase64(sceneMessage),
    cloudMessages: scene.clouds.map((_, cloudIndex) => encodeBase64(state.clouds[cloudIndex].message)),
    hiddenValues: [...state.hiddenValuesByLegend].map(([name, values]) => [name, [...values]]),
    view: { camera, defaultCamera, paneTitles, defaultPaneTitles, subject },
  }).replaceAll("<", "\\u003c"); // so that a model's name cannot close the script element
  const theme = THEME_VARIABLES.map((name) => `${name}: ${getComputedStyle(root).getPropertyValue(name)};`);
  const bodyStyle = "--st-font: sans-serif; background: var(--st-background-color); margin: 1rem;";
  const { js, css } = globalThis.squallSource;
  const elements = [
    createElement("meta", { httpEquiv: "Content-Security-Policy", content: OFFLINE_POLICY }),
    createElement("link", { rel: "icon", href: "data:," }),
    createElement("title", {}, scene.name),
    createElement("style", {}, `body { ${theme.join(" ")} ${bodyStyle} }\n${css}`),
    createElement("p", { className: "viewer" }, scene.caption),
    createElement("script", { type: "module" }, `${js}\nshowSavedViewer(${snapshotJson});`),
  ];
  const html = ['<!doctype html><meta charset="utf-8">', ...elements.map((element) => element.outerHTML)];
  return new Blob(html, { type: "text/html" });
}

// Loads the snapshot that `buildStandalonePage` embedded into the shared state, and returns its scene message.
export function restoreSnapshot(snapshot) {
  const sceneMessage = decodeBase64(snapshot.sceneMessage);
  const hiddenValuesByLegend = new Map(snapshot.hiddenValues.map(([name, values]) => [name, new Set(values)]));
  Object.assign(getSharedState(decodeMessage(sceneMessage).header.key), snapshot.view, { hiddenValuesByLegend });
  for (const cloudMessage of snapshot.cloudMessages) storeCloud(decodeBase64(cloudMessage));
  return sceneMessage;
}

// Makes the browser save `blob` as `fileName`.
export function downloadBlob(blob, fileName) {
  const link = createElement("a", { href: URL.createObjectURL(blob), download: fileName });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
