// @ts-check
// The page of diff for benchmark results: each metric's change, with its interval.

/**
 * @typedef {object} MetricChange
 * @property {string} name
 * @property {string} load
 * @property {number} before
 * @property {number} after
 * @property {?number} change
 * @property {?number} low
 * @property {?number} high
 * @property {string} verdict
 * @typedef {{path: string, runs: number}} ResultSide
 */

const INTERVAL_WIDTH = 260;

/**
 * Draws a change and its interval beside a line that marks no change.
 * @param {{change: ?number, low: ?number, high: ?number}} row
 * @param {number} reach The change that each edge of the chart stands for.
 * @returns {unknown}
 */
function intervalBar({change, low, high}, reach) {
  const x = (/** @type {number} */ share) => (INTERVAL_WIDTH / 2) * (1 + (0.95 * clamp(share, -reach, reach)) / reach);
  return svg('svg', {class: 'chart', width: INTERVAL_WIDTH, height: 16, style: {width: `${INTERVAL_WIDTH}px`}, 'aria-hidden': 'true'},
    svg('path', {class: 'axis', d: `M${x(0)} 0V16`}),
    low !== null && high !== null && svg('rect', {x: x(low), y: 6, width: x(high) - x(low), height: 4, fill: svgFill('before')}),
    change !== null && marker(0, x(change), 8, 4, {}));
}

/**
 * @param {object} data
 * @param {MetricChange[]} rows
 * @returns {unknown}
 */
function metricTable(data, rows) {
  const reach = largest(rows.flatMap(({change, low, high}) => [change, low, high].map((share) => Math.abs(share ?? 0)))) || 1;
  const columns = declaredColumns(data, 'metric_changes');
  const bars = textColumn('Lower, higher', 'change', (/** @type {unknown} */ _, /** @type {MetricChange} */ row) => intervalBar(row, reach));
  columns.splice(columns.findIndex((/** @type {{key: string}} */ {key}) => key === 'interval'), 0, bars);
  return table('Metrics', columns, rows);
}

/**
 * @param {{before: ResultSide, after: ResultSide, gate: ?{state: string, message: string}, metrics: MetricChange[], server_args: ?object[], caveats: string[]}} data
 * @returns {object}
 */
function resultDiffPage(data) {
  const {before, after, gate, metrics, caveats} = data;
  const side = (/** @type {ResultSide} */ {path, runs}) => [code(path), el('div', {class: 'note'}, counted(runs, 'run'))];
  /** @type {string[]} */
  const loads = distinct(metrics.map(({load}) => load));
  return {
    title: `${fileName(before.path)} → ${fileName(after.path)}`,
    head: [facts([['Before', side(before)], ['After', side(after)]], 'tiles'), gateLine(gate), caveats.map((text) => note('Note: ', text))],
    sections: [
      ...loads.map((load, i) => section(`load-${i}`, capital(load), metricTable(data, metrics.filter((row) => row.load === load)))),
      ...(data.server_args ? [section('arguments', 'Server arguments', argumentChanges(data, data.server_args))] : []),
    ],
  };
}

/**
 * @param {object} data
 * @param {?object[]} rows
 * @returns {unknown}
 */
function argumentChanges(data, rows) {
  if (!rows) return absent('Not known: both runs need to record them.');
  return rows.length === 0 ? absent('No differences.') : table('Arguments', declaredColumns(data, 'arguments'), rows);
}

/**
 * @param {?{state: string, message: string}} gate
 * @returns {unknown}
 */
function gateLine(gate) {
  return gate && el('p', {class: gate.state === 'passed' ? 'absent' : 'warning'}, el('b', null, `Gate ${words(gate.state)}. `), gate.message);
}
