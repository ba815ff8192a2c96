// Draws the same panes as WebGLRenderer on a 2D canvas, pixel by pixel, for a browser without WebGL2.

import { isPointVisible } from "./webgl_renderer.js";

export class SoftwareRenderer {
  constructor(context) {
    this.context = context;
  }

  draw(panes, pointSize) {
    this.context.reset();
    for (const pane of panes) this.drawPane(pane, Math.round(pointSize));
  }

  // Each point is a square of `size` pixels, and is tested against a depth buffer.
  drawPane(pane, size) {
    const { xyz, projection: matrix, palette } = pane;
    const [left, bottom, width, height] = pane.viewport;
    if (!width || !height) return;
    const image = this.context.createImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer);
    const colors = new Uint32Array(palette.buffer);
    const depths = new Float32Array(width * height).fill(Infinity);
    const toClipSpace = (row, i) =>
      matrix[row] * xyz[i] + matrix[4 + row] * xyz[i + 1] + matrix[8 + row] * xyz[i + 2] + matrix[12 + row];
    for (let point = 0, i = 0; i < xyz.length; point++, i += 3) {
      const w = toClipSpace(3, i);
      const x = Math.round(((1 + toClipSpace(0, i) / w) * width - size) / 2);
      const y = Math.round(((1 - toClipSpace(1, i) / w) * height - size) / 2);
      const isInViewport = w > 0 && x >= 0 && y >= 0 && x + size <= width && y + size <= height;
      if (!isInViewport || !isPointVisible(pane, point)) continue;
      for (let offset = 0; offset < size * size; offset++) {
        const pixelIndex = (y + Math.floor(offset / size)) * width + x + (offset % size);
        if (w < depths[pixelIndex]) {
          depths[pixelIndex] = w;
          pixels[pixelIndex] = colors[pane.attributes[0][point]];
        }
      }
    }
    this.context.putImageData(image, left, this.context.canvas.height - bottom - height);
  }
}
