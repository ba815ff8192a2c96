// The state, message format and DOM helpers that a viewer shares with its cloud components.
//
// Python concatenates these modules into one script and removes the imports. So every import must fit on one line,
// and top-level names must be unique across the files.

// Returns the state of the viewer `key`. It is global, since a viewer and its clouds are separate Streamlit elements
// and it must outlive both.
export function getSharedState(key) {
  globalThis.squallViewers ??= new Map();
  if (!globalThis.squallViewers.has(key)) {
    globalThis.squallViewers.set(key, { clouds: [], hiddenValuesByLegend: new Map(), onCloudChange: () => {} });
  }
  return globalThis.squallViewers.get(key);
}

// Returns { header, body }. A message is a little-endian uint32 length, a JSON header of that length, and the body.
export function decodeMessage(message) {
  const bytes = new Uint8Array(message);
  const headerEnd = 4 + new DataView(bytes.buffer).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(bytes.subarray(4, headerEnd)));
  return { header, body: bytes.slice(headerEnd) };
}

// Stores a cloud in its viewer's state, at the index `header.slot`, and notifies the viewer if the cloud changed.
// The body of `message` is float32: each point's x, y and z, followed by the intensities if there are any.
export function storeCloud(message) {
  const { header, body } = decodeMessage(message);
  const state = getSharedState(header.key);
  if (state.clouds[header.slot]?.digest === header.digest) return;
  const floats = new Float32Array(body.buffer);
  const xyz = floats.subarray(0, 3 * header.count);
  const intensity = floats.subarray(3 * header.count);
  state.clouds[header.slot] = { ...header, message, xyz, intensity };
  state.onCloudChange();
}

export const formatCssColor = (rgb) => `rgb(${rgb.join(" ")})`;

// Strings among `children` become text nodes, and are never parsed as HTML.
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}
