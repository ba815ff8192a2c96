// Pointer input in a pane: camera gestures, and picking the point under the pointer.

import { orbitCamera, panCamera, zoomCamera } from "./camera.js";

const PICK_RADIUS = 7; // CSS pixels
const WHEEL_ZOOM_PER_LINE = 0.04;
const WHEEL_ZOOM_PER_PIXEL = 0.0012;

// `updateCamera` is called with a function from the current camera to the new one.
// `onHover` and `onDoubleClick` are called with x and y in CSS pixels, relative to `surface`.
export function attachPointerHandlers(surface, { updateCamera, onHover, onHoverEnd, onDoubleClick }) {
  const pressedPointers = new Map(); // the last position of each, by pointerId
  const getPinchDistance = () => {
    const [a, b] = pressedPointers.values();
    return Math.hypot(a.x - b.x, a.y - b.y);
  };
  const releasePointer = (event) => pressedPointers.delete(event.pointerId);
  surface.onpointerdown = (event) => {
    pressedPointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
    surface.setPointerCapture(event.pointerId);
    onHoverEnd();
  };
  surface.onpointerup = releasePointer;
  surface.onpointercancel = releasePointer;
  surface.onpointerleave = onHoverEnd;
  surface.oncontextmenu = (event) => event.preventDefault();
  surface.ondblclick = (event) => onDoubleClick(event.offsetX, event.offsetY);
  surface.onpointermove = (event) => {
    const previousPosition = pressedPointers.get(event.pointerId);
    if (!previousPosition) return onHover(event.offsetX, event.offsetY);
    const dx = event.clientX - previousPosition.x;
    const dy = event.clientY - previousPosition.y;
    const previousPinchDistance = pressedPointers.size === 2 ? getPinchDistance() : 0;
    pressedPointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
    const panDivisor = surface.clientHeight * pressedPointers.size; // averages the movements of several pointers
    const applyPan = (camera) => panCamera(camera, dx / panDivisor, dy / panDivisor);
    if (previousPinchDistance) {
      return updateCamera((camera) => zoomCamera(applyPan(camera), previousPinchDistance / getPinchDistance()));
    }
    if (event.shiftKey || event.buttons > 1) return updateCamera(applyPan);
    return updateCamera((camera) => orbitCamera(camera, dx, dy));
  };
  const handleWheel = (event) => {
    event.preventDefault();
    const zoomRate = event.deltaMode ? WHEEL_ZOOM_PER_LINE : WHEEL_ZOOM_PER_PIXEL;
    updateCamera((camera) => zoomCamera(camera, Math.exp(event.deltaY * zoomRate)));
  };
  surface.addEventListener("wheel", handleWheel, { passive: false });
}

// Returns the index of the visible point drawn nearest to (x, y), or -1 if none is within PICK_RADIUS.
// `m` is the projection matrix of a pane of `width` by `height` CSS pixels.
export function findNearestPoint(xyz, m, isVisible, x, y, width, height) {
  let nearestPoint = -1;
  let minSquaredDistance = PICK_RADIUS * PICK_RADIUS;
  for (let point = 0, i = 0; i < xyz.length; point++, i += 3) {
    const w = m[3] * xyz[i] + m[7] * xyz[i + 1] + m[11] * xyz[i + 2] + m[15];
    const dx = (1 + (m[0] * xyz[i] + m[4] * xyz[i + 1] + m[8] * xyz[i + 2] + m[12]) / w) * (width / 2) - x;
    const dy = (1 - (m[1] * xyz[i] + m[5] * xyz[i + 1] + m[9] * xyz[i + 2] + m[13]) / w) * (height / 2) - y;
    const squaredDistance = dx * dx + dy * dy;
    if (w > 0 && squaredDistance < minSquaredDistance && isVisible(point)) {
      nearestPoint = point;
      minSquaredDistance = squaredDistance;
    }
  }
  return nearestPoint;
}
