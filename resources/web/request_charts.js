// @ts-check
// Scatter plots with a point for each request.

/**
 * @typedef {{title: string, values: Float64Array, format: (value: number) => string}} RequestMeasure
 * @typedef {{row: number, x: number, y: number, shape: number}} RequestPoint
 */

// The index of each is its marker's shape.
const REQUEST_ROLES = ['other requests', 'held up by another', 'held up others'];

/**
 * @param {RequestRows} rows
 * @param {number} row
 * @returns {number} An index into REQUEST_ROLES.
 */
const roleOf = (rows, row) => (rows.heldUp[row] > 0 ? 2 : rows.waitedFor(row) ? 1 : 0);

/**
 * The axis is logarithmic if `mayBeLog` and a linear one would press most points against zero.
 * @param {RequestMeasure} measure
 * @param {{mayBeLog: boolean, atLeast?: number, count: number}} options
 * @returns {object}
 */
function measureAxis({title, values, format}, {mayBeLog, atLeast = 0, count}) {
  let [low, high] = [Infinity, atLeast];
  for (const value of values) {
    if (value > 0 && value < low) low = value;
    if (value > high) high = value;
  }
  if (mayBeLog && high > 100 * low) {
    const ticks = [];
    for (let power = 10 ** Math.floor(Math.log10(low)); power <= high * 1.3; power *= 10) ticks.push(power, ...(high < 1e3 * low ? [3 * power] : []));
    return {title: `${title} (logarithmic)`, format, log: true, low: low / 1.3, high: high * 1.3, ticks: ticks.filter((tick) => tick >= low / 1.3 && tick <= high * 1.3)};
  }
  return {title, format, low: 0, high: high * 1.06 || 1, ticks: roundTicks(0, high * 1.06 || 1, count).ticks};
}

/**
 * Lets the pointer and the arrow keys read a chart's points, and a click or Enter open one.
 * @param {SVGSVGElement} node
 * @param {RequestPoint[]} points In the order of `x`.
 * @param {RequestRows} rows
 * @param {(row: number) => void} open
 * @returns {unknown}
 */
function explorablePoints(node, points, rows, open) {
  const cursor = svg('circle', {class: 'cursor', r: 7, visibility: 'hidden'});
  const readout = el('p', {class: 'note readout', 'aria-live': 'polite'});
  // The keys start at the highest point.
  let at = points.reduce((best, point, i) => (point.y < points[best].y ? i : best), 0);
  const moveTo = (/** @type {number} */ index) => {
    at = clamp(index, 0, points.length - 1);
    fill(cursor, {cx: points[at].x, cy: points[at].y, visibility: 'visible'}, []);
    return rows.describe(points[at].row);
  };
  const leave = () => {
    showTip();
    cursor.setAttribute('visibility', 'hidden');
    refill(readout);
  };
  const pointAt = (/** @type {MouseEvent} */ event) => {
    const {x, y} = new DOMPoint(event.clientX, event.clientY).matrixTransform(node.getScreenCTM()?.inverse());
    const distance = (/** @type {number} */ i) => (points[i].x - x) ** 2 + (points[i].y - y) ** 2;
    const nearest = points.reduce((best, _, i) => (distance(i) < distance(best) ? i : best), 0);
    return distance(nearest) < 20 ** 2 ? nearest : null;
  };
  const onpointermove = (/** @type {MouseEvent} */ event) => {
    const index = pointAt(event);
    if (index === null) leave();
    else showTip(event, moveTo(index));
  };
  const onclick = (/** @type {MouseEvent} */ event) => {
    const index = pointAt(event);
    if (index !== null) open(points[index].row);
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const move = {ArrowLeft: -1, ArrowRight: 1, Home: -points.length, End: points.length, Enter: 0}[event.key];
    if (move === undefined) return;
    event.preventDefault();
    if (move === 0) open(points[at].row);
    else refill(readout, moveTo(at + move).join(' · '));
  };
  const onfocus = () => node.matches(':focus-visible') && refill(readout, moveTo(at).join(' · '));
  return [fill(node, {tabindex: 0, onpointermove, onclick, onkeydown, onfocus, onpointerleave: leave, onblur: leave}, [cursor]), readout];
}

/**
 * Points of one shape that would cover each other are drawn once, which bounds the chart's size.
 * @param {RequestRows} rows
 * @param {RequestMeasure & {mayBeLog: boolean}} across
 * @param {RequestMeasure & {slo?: number}} up
 * @param {(row: number) => void} open
 * @returns {HTMLElement}
 */
function requestScatter(rows, across, up, open) {
  const label = `${up.title} against ${across.title.toLowerCase()}`;
  const width = Math.min(610, fittedChartWidth());
  const {node, x, y, box} = plot(label, width, 280, measureAxis(across, {mayBeLog: across.mayBeLog, count: width / 100}),
    measureAxis(up, {mayBeLog: true, atLeast: up.slo, count: 5}));
  const radius = rows.length > 2000 ? 2 : 3.2;
  /** @type {Map<number, RequestPoint>} */
  const cells = new Map();
  for (let row = 0; row < rows.length; ++row) {
    if (Number.isNaN(across.values[row] + up.values[row])) continue;
    const [atX, atY, shape] = [Math.max(box.left, x(across.values[row])), Math.min(box.bottom, y(up.values[row])), roleOf(rows, row)];
    const cell = (Math.round(atX / 3) * 1000 + Math.round(atY / 3)) * 3 + shape;
    if (atY < (cells.get(cell)?.y ?? Infinity)) cells.set(cell, {row, x: atX, y: atY, shape});
  }
  const points = [...cells.values()].sort((a, b) => a.x - b.x);
  if (points.length === 0) return absent(`${label} is not known.`);
  const outline = (/** @type {RequestPoint} */ point) => markerOutline(point.shape, Math.round(point.x * 4) / 4, Math.round(point.y * 4) / 4, radius);
  fill(node, {class: 'chart scatter'}, [
    [0, 1, 2].map((shape) => svg('path', {class: `marker series-${shape}`, d: points.filter((point) => point.shape === shape).map(outline).join('')})),
    up.slo !== undefined && sloLine(box, y(up.slo), `SLO ${duration(up.slo)}`)]);
  return el('figure', null, explorablePoints(node, points, rows, open));
}

/**
 * @param {PlotBox} box
 * @param {number} y
 * @param {string} label
 * @returns {SVGElement}
 */
function sloLine(box, y, label) {
  return svg('g', {class: 'slo'}, svg('path', {d: `M${box.left} ${y}H${box.right}`}), svg('text', {x: box.right, y: y - 5, 'text-anchor': 'end'}, label));
}

/**
 * Where no request's first token is known, the charts show whole latencies.
 * @param {RequestRows} rows
 * @param {Record<string, number>} slos In milliseconds, by the names that --goodput takes.
 * @param {(row: number) => void} open
 * @returns {unknown}
 */
function requestCharts(rows, slos, open) {
  const slo = (/** @type {string} */ name) => (name in slos ? slos[name] * 1e6 : undefined);
  const up = rows.ttft.some((ns) => ns >= 0) ? {title: 'TTFT', values: rows.ttft, format: duration, slo: slo('ttft')}
    : {title: 'End to end', values: rows.end.map((end, row) => end - rows.sent[row]), format: duration, slo: slo('e2el')};
  const seconds = (/** @type {number} */ ns) => `${figure(ns / 1e9)} s`;
  const hasCulprits = rows.heldUp.some((count) => count > 0);
  return [legend(hasCulprits && [2, 1, 0].map((shape) => markerKey(shape, REQUEST_ROLES[shape])), el('span', {class: 'muted'}, 'Click a point to see it in the timeline.')),
    el('div', {class: 'pair'},
      requestScatter(rows, {title: 'Time of sending', values: rows.sent, format: seconds, mayBeLog: false}, up, open),
      requestScatter(rows, {title: 'Input tokens', values: rows.input, format: figure, mayBeLog: true}, up, open))];
}
