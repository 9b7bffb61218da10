// @ts-check
// What the timelines of steps and of requests share: a canvas that shows a stretch of time, and zooms and pans.
// Their classes extend these, so this file's name must sort before theirs.

const RULER = 24;

/** @typedef {{start: number, end: number}} Interval */

/**
 * A subclass defines what is drawn and what can be selected.
 * @template Item
 */
class CanvasView {
  /**
   * @param {string} label
   * @param {number} gutter The width of the titles on the left, in pixels.
   * @param {number} narrowest The shortest time that the view can show.
   */
  constructor(label, gutter, narrowest) {
    this.gutter = gutter;
    this.narrowest = narrowest;
    this.limits = [0, narrowest];
    this.from = 0;
    this.to = narrowest;
    this.isPaintDue = false;
    /** @type {HTMLCanvasElement} */
    this.canvas = el('canvas', {tabindex: 0, role: 'application', 'aria-label': `${label}. Arrow keys select, W and S zoom, A and D pan.`});
    this.range = el('output', {class: 'note', 'aria-live': 'off'});
    this.listenToKeys();
    this.listenToPointer();
    new ResizeObserver(() => this.repaint()).observe(this.canvas);
    addEventListener('themechange', () => this.repaint());
  }

  paint() {}

  /** @param {?Item} _item */
  select(_item) {}

  /**
   * Moves the selection by an arrow key.
   * @param {number} _across
   * @param {number} _down
   */
  step(_across, _down) {}

  /** @returns {?Interval} */
  selectedInterval() {
    return null;
  }

  /**
   * @param {MouseEvent} _event
   * @returns {?Item}
   */
  itemAt(_event) {
    return null;
  }

  /**
   * @param {MouseEvent} _event
   * @returns {?unknown[]} The lines of the tip.
   */
  tipAt(_event) {
    return null;
  }

  /** @returns {HTMLElement} */
  zoomButtons() {
    return el('div', {class: 'choice'}, button('+', () => this.zoom(0.5), {'aria-label': 'Zoom in'}),
      button('−', () => this.zoom(2), {'aria-label': 'Zoom out'}), button('Reset', () => this.reset()));
  }

  repaint() {
    if (this.isPaintDue) return;
    this.isPaintDue = true;
    requestAnimationFrame(() => {
      this.isPaintDue = false;
      if (this.canvas.clientWidth > this.gutter) this.paint();
    });
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  show(from, to) {
    const [first, last] = this.limits;
    const length = clamp(to - from, this.narrowest, last - first);
    this.from = clamp((from + to - length) / 2, first, last - length);
    this.to = this.from + length;
    this.range.value = `${duration(length)} in view`;
    this.repaint();
  }

  reset() {
    this.show(this.limits[0], this.limits[1]);
  }

  /** @param {number} share */
  pan(share) {
    const shift = (this.to - this.from) * share;
    this.show(this.from + shift, this.to + shift);
  }

  /**
   * @param {number} factor
   * @param {number} [time] It stays in its place. The default is the middle of the selection, if that is in view.
   */
  zoom(factor, time) {
    const selected = this.selectedInterval();
    const middle = selected ? (selected.start + selected.end) / 2 : -Infinity;
    const about = time ?? (middle > this.from && middle < this.to ? middle : (this.from + this.to) / 2);
    const allowed = Math.max(factor, this.narrowest / (this.to - this.from));
    this.show(about - (about - this.from) * allowed, about + (this.to - about) * allowed);
  }

  /**
   * @param {Interval} interval
   * @param {number} [margins] The room on each side, in lengths of the interval.
   */
  fit({start, end}, margins = 0.25) {
    this.show(start - (end - start) * margins, end + (end - start) * margins);
  }

  fitSelected() {
    const selected = this.selectedInterval();
    if (selected) this.fit(selected);
  }

  /**
   * @param {MouseEvent} event
   * @returns {number}
   */
  timeAt(event) {
    const box = this.canvas.getBoundingClientRect();
    return this.from + ((event.clientX - box.left - this.gutter) / (box.width - this.gutter)) * (this.to - this.from);
  }

  listenToKeys() {
    const [zoomIn, zoomOut] = [() => this.zoom(1 / 1.5), () => this.zoom(1.5)];
    const keys = new Map(Object.entries({
      w: zoomIn, '+': zoomIn, '=': zoomIn, s: zoomOut, '-': zoomOut, a: () => this.pan(-0.2), d: () => this.pan(0.2),
      0: () => this.reset(), f: () => this.fitSelected(), escape: () => this.select(null),
      arrowleft: () => this.step(-1, 0), arrowright: () => this.step(1, 0),
      arrowup: () => this.step(0, -1), arrowdown: () => this.step(0, 1),
    }));
    this.canvas.addEventListener('keydown', (event) => {
      const act = !event.ctrlKey && !event.metaKey && !event.altKey && keys.get(event.key.toLowerCase());
      if (!act) return;
      event.preventDefault();
      act();
    });
  }

  listenToPointer() {
    const {canvas} = this;
    /** @type {?{x: number, moved: boolean}} */
    let drag = null;
    canvas.addEventListener('wheel', (event) => {
      const zooms = event.ctrlKey || event.metaKey;
      if (!zooms && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;  // The page scrolls.
      event.preventDefault();
      if (zooms) this.zoom(Math.exp(clamp(event.deltaY, -40, 40) / 100), this.timeAt(event));
      else this.pan(event.deltaX / canvas.clientWidth);
    });
    canvas.addEventListener('pointerdown', (event) => {
      if (event.button !== 0) return;
      drag = {x: event.clientX, moved: false};
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener('pointermove', (event) => {
      if (drag && (drag.moved || Math.abs(event.clientX - drag.x) > 3)) {
        this.pan((drag.x - event.clientX) / (canvas.clientWidth - this.gutter));
        drag = {x: event.clientX, moved: true};
      }
      showTip(event, drag ? null : this.tipAt(event));
    });
    canvas.addEventListener('pointerup', (event) => {
      if (drag && !drag.moved) this.select(this.itemAt(event));
      drag = null;
    });
    canvas.addEventListener('pointercancel', () => {
      drag = null;
    });
    canvas.addEventListener('pointerleave', () => showTip());
    canvas.addEventListener('dblclick', () => this.fitSelected());
  }
}

/** Clears a view's canvas, and draws one frame on it. */
class CanvasPainter {
  /**
   * @param {{canvas: HTMLCanvasElement, gutter: number, from: number, to: number}} view
   * @param {number} height
   */
  constructor({canvas, gutter, from, to}, height) {
    this.gutter = gutter;
    this.from = from;
    this.to = to;
    this.width = canvas.clientWidth;
    this.height = height;
    this.scale = (this.width - gutter) / (to - from);
    canvas.style.height = `${height}px`;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.textBaseline = 'middle';
    const style = getComputedStyle(canvas);
    this.theme = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`);
    this.font = style.fontFamily;
  }

  /**
   * @param {number} time
   * @returns {number}
   */
  x(time) {
    return this.gutter + (time - this.from) * this.scale;
  }

  /**
   * Fills the part of a rectangle that is beside the gutter.
   * @param {number} left
   * @param {number} top
   * @param {number} right
   * @param {number} bottom
   * @param {string | CanvasPattern} paint
   */
  box(left, top, right, bottom, paint) {
    const [first, last] = [Math.max(left, this.gutter), Math.min(right, this.width)];
    this.context.fillStyle = paint;
    if (last > first) this.context.fillRect(first, top, last - first, bottom - top);
  }

  /**
   * @param {string} content
   * @param {number} x
   * @param {number} y
   * @param {string} paint
   * @param {number} [weight]
   */
  text(content, x, y, paint, weight = 400) {
    this.context.font = `${weight} 11px ${this.font}`;
    this.context.fillStyle = paint;
    this.context.fillText(content, x, y);
  }

  paintRuler() {
    const {ticks, step} = roundTicks(this.from, this.to, (this.width - this.gutter) / 110);
    const furthest = Math.max(-this.from, this.to);
    const [unit, name] = furthest >= 1e9 && step >= 1e6 ? [1e9, 's'] : furthest >= 1e6 && step >= 1e3 ? [1e6, 'ms'] : [1e3, 'µs'];
    const decimals = clamp(Math.ceil(Math.log10(unit / step) - 1e-9), 0, 3);
    for (const time of ticks) {
      const x = Math.round(this.x(time));
      this.box(x, 6, x + 1, this.height, this.theme('line'));
      const label = `${(time / unit).toFixed(decimals)} ${name}`;
      // A label that the edge cuts would read as another number.
      if (x + 4 + 7 * label.length < this.width) this.text(label, x + 4, 12, this.theme('muted'));
    }
  }
}

/**
 * @param {...string} names
 * @returns {HTMLElement[]}
 */
const keyCaps = (...names) => names.map((name) => el('kbd', null, name));

/** @returns {unknown[][]} The rows of help that hold for every view. */
function canvasViewKeys() {
  return [['Zoom', [keyCaps('W', 'S'), ' or Ctrl and the wheel']], ['Pan', [keyCaps('A', 'D'), ' or drag']],
    ['Fit it', [keyCaps('F'), ' or double-click']], ['Reset', keyCaps('0')]];
}
