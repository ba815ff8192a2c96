// Draws panes of points on one WebGL2 canvas.
//
// Each point has three byte attributes: its value in the pane's layer, and two classes. The palette is a 256x2 RGBA
// texture. Row 0 holds each value's colour, with its visibility as alpha. Row 1 holds each class's visibility as alpha.

export const PALETTE_ROW_BYTES = 256 * 4;

const VERTEX_SHADER = `#version 300 es
uniform mat4 projection;
uniform float pointSize, cameraDistance;
uniform sampler2D palette;
layout(location = 0) in vec3 position;
layout(location = 1) in float value;
layout(location = 2) in float classA;
layout(location = 3) in float classB;
flat out vec3 color;
vec4 readPalette(float column, int row) { return texelFetch(palette, ivec2(int(column), row), 0); }
void main() {
  vec4 entry = readPalette(value, 0);
  bool isVisible = entry.a > 0.5 && readPalette(classA, 1).a + readPalette(classB, 1).a > 0.5;
  gl_Position = isVisible ? projection * vec4(position, 1.0) : vec4(2.0, 2.0, 2.0, 1.0); // outside clip space
  gl_PointSize = pointSize * clamp(sqrt(min(cameraDistance, 40.0) / gl_Position.w), 0.8, 2.2);
  color = entry.rgb;
}`;

const FRAGMENT_SHADER = `#version 300 es
precision mediump float;
flat in vec3 color;
out vec4 pixel;
void main() { pixel = vec4(color, 1.0); }`;

// Whether a point of a pane is drawn, by the same rule as in the vertex shader.
export function isPointVisible({ attributes, palette }, point) {
  const getAlpha = (attribute, row) => palette[PALETTE_ROW_BYTES * row + 4 * attributes[attribute][point] + 3];
  return getAlpha(0, 0) && (getAlpha(1, 1) || getAlpha(2, 1));
}

export class WebGLRenderer {
  constructor(gl) {
    this.gl = gl;
    this.stride = 1; // every `stride`-th point is drawn
    this.buffersByArray = new Map();
    this.program = gl.createProgram();
    for (const [type, source] of [
      [gl.VERTEX_SHADER, VERTEX_SHADER],
      [gl.FRAGMENT_SHADER, FRAGMENT_SHADER],
    ]) {
      const shader = gl.createShader(type);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    gl.enable(gl.DEPTH_TEST);
    gl.bindTexture(gl.TEXTURE_2D, gl.createTexture());
    gl.texStorage2D(gl.TEXTURE_2D, 1, gl.RGBA8, 256, 2);
  }

  // Each pane is { viewport, projection, xyz, attributes: [value, classA, classB], palette }.
  // `viewport` is [left, bottom, width, height], and it and `pointSize` are in canvas pixels.
  draw(panes, pointSize, cameraDistance) {
    const { gl } = this;
    const getUniform = (name) => gl.getUniformLocation(this.program, name);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniform1f(getUniform("pointSize"), pointSize);
    gl.uniform1f(getUniform("cameraDistance"), cameraDistance);
    for (const pane of panes) {
      gl.viewport(...pane.viewport);
      gl.uniformMatrix4fv(getUniform("projection"), false, pane.projection);
      gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, 0, 256, 2, gl.RGBA, gl.UNSIGNED_BYTE, pane.palette);
      this.bindAttribute(0, pane.xyz, 3, gl.FLOAT);
      pane.attributes.forEach((array, index) => this.bindAttribute(1 + index, array, 1, gl.UNSIGNED_BYTE));
      gl.drawArrays(gl.POINTS, 0, Math.floor(pane.xyz.length / 3 / this.stride));
    }
    this.deleteUnusedBuffers(new Set(panes.flatMap((pane) => [pane.xyz, ...pane.attributes])));
  }

  // Uploads `array` only if it has no buffer yet.
  bindAttribute(location, array, componentCount, type) {
    const { gl } = this;
    const isUploaded = this.buffersByArray.has(array);
    if (!isUploaded) this.buffersByArray.set(array, gl.createBuffer());
    gl.bindBuffer(gl.ARRAY_BUFFER, this.buffersByArray.get(array));
    if (!isUploaded) gl.bufferData(gl.ARRAY_BUFFER, array, gl.STATIC_DRAW);
    gl.enableVertexAttribArray(location);
    const byteStride = this.stride * componentCount * array.BYTES_PER_ELEMENT;
    gl.vertexAttribPointer(location, componentCount, type, false, byteStride, 0);
  }

  deleteUnusedBuffers(usedArrays) {
    for (const [array, buffer] of this.buffersByArray) {
      if (!usedArrays.has(array)) {
        this.gl.deleteBuffer(buffer);
        this.buffersByArray.delete(array);
      }
    }
  }
}
