// Vectors, 4x4 matrices as lists of rows, and the camera.

export const AXES = [[1, 0, 0], [0, 1, 0], [0, 0, 1]];
export const add = (a, b, times = 1) => a.map((each, i) => each + times * b[i]);
export const scale = (a, times) => a.map((each) => times * each);
export const dot = (a, b) => a.reduce((sum, each, i) => sum + each * b[i], 0);
export const cross = ([a, b, c], [x, y, z]) => [b * z - c * y, c * x - a * z, a * y - b * x];
export const unit = (a) => scale(a, 1 / (Math.hypot(...a) || 1));
export const apply = (matrix, point, w = 1) => matrix.slice(0, 3).map((row) => dot(row, [...point, w]));
export const fromColumns = (...columns) => [...[0, 1, 2].map((i) => columns.map((each) => each[i])), [0, 0, 0, 1]];
export const IDENTITY = fromColumns(...AXES, [0, 0, 0]);

/** Two unit vectors that make a right-handed frame with `axis`. */
export function across(axis) {
  const first = unit(cross(axis, AXES[Math.abs(axis[2]) < 0.9 ? 2 : 0]));
  return [first, cross(axis, first)];
}

const FOCAL = 2.4; // in halves of the picture's shorter side

/** It orbits `middle`, with z up. */
export class Camera {
  constructor(element, middle, span) {
    Object.assign(this, { element, middle, span, distance: 2.1 * span, azimuth: -1.05, elevation: 0.42 });
  }

  /** Right, up, and toward the viewer. */
  get axes() {
    const { azimuth, elevation } = this, right = [-Math.sin(azimuth), Math.cos(azimuth), 0];
    const back = [Math.cos(azimuth) * Math.cos(elevation), Math.sin(azimuth) * Math.cos(elevation), Math.sin(elevation)];
    return [right, cross(back, right), back];
  }

  get eye() {
    return add(this.middle, this.axes[2], this.distance);
  }

  get focalPx() {
    return (FOCAL * Math.min(this.element.clientWidth, this.element.clientHeight)) / 2;
  }

  /** From the world to WebGL's clip space. */
  get matrix() {
    const { clientWidth, clientHeight } = this.element, near = this.distance / 20, far = this.distance + 20 * this.span;
    const [x, y, z] = this.axes.map((axis) => [...axis, -dot(axis, this.eye)]);
    const depth = add(scale(z, far + near), [0, 0, 0, 2 * far * near]);
    const [wide, high] = [clientWidth, clientHeight].map((side) => (2 * this.focalPx) / side);
    return [scale(x, wide), scale(y, high), scale(depth, 1 / (near - far)), scale(z, -1)];
  }

  metresPerPx(point) {
    return dot(add(this.eye, point, -1), this.axes[2]) / this.focalPx;
  }

  toScreen(point) {
    const [right, up] = this.axes, from = scale(add(point, this.eye, -1), 1 / this.metresPerPx(point));
    return [this.element.clientWidth / 2 + dot(from, right), this.element.clientHeight / 2 - dot(from, up)];
  }

  orbit(dx, dy) {
    this.azimuth -= dx / 150;
    this.elevation = Math.min(Math.max(this.elevation + dy / 150, -1.5), 1.5);
  }

  pan(dx, dy) {
    const [right, up] = this.axes, step = this.distance / this.focalPx;
    this.middle = add(add(this.middle, right, -dx * step), up, dy * step);
  }

  zoom(factor) {
    this.distance = Math.min(Math.max(this.distance / factor, this.span / 3), 10 * this.span);
  }
}
