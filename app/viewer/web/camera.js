// An orbit camera with z up: { target, yaw, pitch, distance }, in metres and degrees. Functions return a new camera.

const FOCAL_LENGTH = 1 / Math.tan(Math.PI / 8); // a vertical field of view of 45 degrees
const ORBIT_DEGREES_PER_PIXEL = 0.3;
const MIN_DISTANCE = 0.2;
const MAX_DISTANCE = 20000;

const dotProduct = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
const toRadians = (degrees) => (degrees * Math.PI) / 180;

// Returns the camera's unit axes in world coordinates. `back` points from the target to the eye.
function getCameraAxes(camera) {
  const yaw = toRadians(camera.yaw);
  const pitch = toRadians(camera.pitch);
  return {
    right: [-Math.sin(yaw), Math.cos(yaw), 0],
    up: [-Math.cos(yaw) * Math.sin(pitch), -Math.sin(yaw) * Math.sin(pitch), Math.cos(pitch)],
    back: [Math.cos(yaw) * Math.cos(pitch), Math.sin(yaw) * Math.cos(pitch), Math.sin(pitch)],
  };
}

// Returns the preset cameras by button label. `sensorZ` is the sensor's z coordinate in the scene.
export function getCameraPresets(defaultCamera, sensorZ) {
  return {
    Orbit: defaultCamera,
    Top: { target: defaultCamera.target, yaw: 180, pitch: 90, distance: 1.5 * defaultCamera.distance },
    Driver: { target: [10, 0, sensorZ - 0.9], yaw: 180, pitch: 6, distance: 11 },
  };
}

// Returns the 4x4 matrix from world to clip space, in column-major order. The far plane is at infinity.
export function getProjectionMatrix(camera, aspectRatio) {
  const { right, up, back } = getCameraAxes(camera);
  const eye = camera.target.map((value, axis) => value + camera.distance * back[axis]);
  const buildRow = (direction, scale, translation = 0) => [
    ...direction.map((value) => scale * value),
    scale * -dotProduct(direction, eye) + translation,
  ];
  const nearPlane = camera.distance / 100;
  const rows = [
    buildRow(right, FOCAL_LENGTH / aspectRatio),
    buildRow(up, FOCAL_LENGTH),
    buildRow(back, -1, -2 * nearPlane),
    buildRow(back, -1),
  ];
  return Float32Array.from({ length: 16 }, (_, index) => rows[index % 4][index >> 2]);
}

// `dx` and `dy` are the pointer's movement in CSS pixels.
export function orbitCamera(camera, dx, dy) {
  const yaw = camera.yaw - ORBIT_DEGREES_PER_PIXEL * dx;
  const pitch = clamp(camera.pitch + ORBIT_DEGREES_PER_PIXEL * dy, -90, 90);
  return { ...camera, yaw, pitch };
}

// `dx` and `dy` are the pointer's movement in pane heights. The point at the target moves with the pointer.
export function panCamera(camera, dx, dy) {
  const { right, up } = getCameraAxes(camera);
  const metresPerPaneHeight = (2 * camera.distance) / FOCAL_LENGTH;
  const target = camera.target.map((value, axis) => value + metresPerPaneHeight * (dy * up[axis] - dx * right[axis]));
  return { ...camera, target };
}

// A `factor` above 1 moves the eye away from the target.
export function zoomCamera(camera, factor) {
  return { ...camera, distance: clamp(camera.distance * factor, MIN_DISTANCE, MAX_DISTANCE) };
}
