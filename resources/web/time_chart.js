// @ts-check
// Charts that are stacked on one time axis. The pages of `history` and `triage` both draw them.

/**
 * @typedef {{start_ns: number, step_ns: number, values: (?number)[]}} EvenSamples
 * @typedef {{left: number, right: number, top: number, bottom: number}} PlotBox
 * @typedef {object} ChartLine
 * @property {EvenSamples} samples
 * @property {number} key An index into the chart's labels.
 * @property {{color: string}} [style]
 * @property {string} [prefix] It comes before the line's value in the read-out.
 * @typedef {object} ChartClock
 * @property {(ns: number) => number} midnight Returns a time at which this clock showed midnight.
 * @property {(ns: number, seconds: number) => string} tick Formats a tick of an axis that has one every `seconds`.
 * @property {(ns: number) => string} full
 * @typedef {object} TimeFrame What the charts of one stack share.
 * @property {number} from_ns
 * @property {number} to_ns
 * @property {number} width
 * @property {ChartClock} clock
 * @property {(box: PlotBox, x: (ns: number) => number) => unknown} marks Draws what is marked on every chart.
 * @property {(from_ns: number, to_ns: number) => string[]} [describeMarks]
 */

/**
 * @param {TimeFrame} frame
 * @returns {object}
 */
function timeAxis({from_ns: low, to_ns: high, width, clock}) {
  const [span, most] = [(high - low) / 1e9, clamp(Math.floor(width / 110), 3, 9)];
  const seconds = [1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10800, 21600, 43200, 86400].find((step) => span / step <= most) ?? Math.ceil(span / most / 86400) * 86400;
  const [step, midnight] = [seconds * 1e9, clock.midnight(low)];
  const first = Math.ceil((low - midnight) / step) * step + midnight;
  const ticks = Array.from({length: Math.max(0, Math.floor((high - first) / step) + 1)}, (_, i) => first + i * step);
  return {title: '', low, high, ticks, format: (/** @type {number} */ ns) => clock.tick(ns, seconds)};
}

/**
 * @param {string} unit
 * @returns {(value: number) => string}
 */
function unitFormat(unit) {
  if (unit === 's') return (value) => duration(value * 1e9);
  if (unit === 'bytes') return (value) => `${figure(value / 1e9)} GB`;
  return unit === 'share' ? percent : figure;
}

/**
 * A gap of up to three seconds is bridged, and a longer one is left open.
 * @param {EvenSamples} samples
 * @param {(ns: number) => number} x
 * @param {(value: number) => number} y
 * @returns {string}
 */
function seriesPath({start_ns, step_ns, values}, x, y) {
  let last = -Infinity;
  return values.map((value, i) => {
    if (value === null) return '';
    const joins = i - last === 1 || (i - last) * step_ns <= 3e9;
    last = i;
    return `${joins ? 'L' : 'M'}${x(start_ns + i * step_ns).toFixed(1)} ${y(value).toFixed(1)}${joins ? '' : 'h1.5'}`;
  }).join('');
}

/**
 * @param {ChartLine[]} lines
 * @returns {number}
 */
function highestValue(lines) {
  return largest(lines.map(({samples}) => largest(samples.values.map((value) => value ?? 0))));
}

/**
 * Draws each label after a piece of its line, so that the last one ends at `right`.
 * @param {string[]} labels
 * @param {number} right
 * @returns {unknown}
 */
function lineKeys(labels, right) {
  const widths = labels.map((label) => 42 + 6 * label.length);
  return labels.map((label, key) => {
    const left = right - sum(widths.slice(key));
    return [svg('path', {class: `line thin series-${key}`, d: `M${left + 8} 9h23`}), svg('text', {x: left + 36, y: 13}, label)];
  });
}

/**
 * @param {TimeFrame} frame
 * @param {{title: string, unit: string, labels: string[]}} chart
 * @param {ChartLine[]} lines
 * @returns {HTMLElement}
 */
function timeChart(frame, {title, unit, labels}, lines) {
  const format = unitFormat(unit);
  const top = highestValue(lines) * 1.08 || 1;
  const {node, x, y, box} = plot(title, frame.width, 140, timeAxis(frame), {title, low: 0, high: top, format, ticks: roundTicks(0, top, 3).ticks});
  const within = (/** @type {number} */ ns) => clamp(x(ns), box.left, box.right);
  fill(node, null, [
    frame.marks(box, within),
    lines.map(({samples, key, style}) => svg('path', {class: `line thin series-${key}`, d: seriesPath(samples, within, y), style})),
    svg('g', {class: lines.some(({style}) => style) && 'uncoloured'}, lineKeys(labels, box.right))]);
  const span = frame.to_ns - frame.from_ns;
  const columns = Math.max(1, Math.ceil(span / lines[0].samples.step_ns - 1e-6));
  const describe = (/** @type {number} */ column) => {
    const timeAt = (/** @type {number} */ offset) => frame.from_ns + ((column + offset) * span) / columns;
    const values = lines.map(({samples, key, prefix = ''}) => {
      const value = samples.values[Math.floor((timeAt(0.5) - samples.start_ns) / samples.step_ns)];
      return value != null && `${prefix}${labels[key]} ${format(value)}`;
    });
    return [frame.clock.full(timeAt(0.5)), ...values, ...(frame.describeMarks?.(timeAt(0), timeAt(1)) ?? [])];
  };
  return el('figure', {class: 'strip'}, explorable(node, box, columns, 1, describe));
}
