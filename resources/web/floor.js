// @ts-check
// Shows the shortest time that the chosen stage's step could take, and where the rest of its time goes.

/**
 * @typedef {object} FloorPart
 * @property {string} role
 * @property {?number} bytes
 * @property {?number} flops
 * @property {?number} floor_ns
 * @property {?number} even_routing_ns
 * @property {number} own_ns
 * @property {?number} share_of_peak
 * @property {?string} bound
 * @typedef {object} StageFloor
 * @property {string} stage
 * @property {number} bytes
 * @property {?number} floor_ns
 * @property {?number} even_routing_ns
 * @property {number} step_ns
 * @property {?number} mbu
 * @property {?number} mfu
 * @property {boolean} complete
 * @property {?string} size
 * @property {FloorPart[]} parts
 * @property {BudgetPart[]} ladder
 * @property {string[]} notes
 * @typedef {{floor?: StageFloor[], floor_notes: {config: ?string, sharing: ?string, weights: ?string, reason: ?string}}} Floors
 * @typedef {{stage: {stage: string, outside_steps?: boolean}}} FloorScope
 */

/** @type {Record<string, string>} */
const RUNG_FILLS = {floor: 'floor', routing: 'routing', above_floor: 'gap', other_kernels: 'norm', communication: 'communication', idle: 'launch'};
const FLOOR_CHART = {left: 220, right: 1110, row: 26};

/**
 * @param {Floors} explain
 * @param {FloorScope} scope
 * @returns {StageFloor | undefined}
 */
function floorOf(explain, scope) {
  return scope.stage.outside_steps ? undefined : explain.floor?.find(({stage}) => stage === scope.stage.stage);
}

/**
 * Draws rows of bars on one time scale. Each piece is [fill, from, to].
 * @param {string} label
 * @param {number} longest
 * @param {{title: string, text: string, pieces: [string, number, number][]}[]} rows
 * @returns {unknown}
 */
function timeBars(label, longest, rows) {
  const {left, right, row: height} = FLOOR_CHART;
  const x = (/** @type {number} */ ns) => left + ((right - left) * ns) / longest;
  const draw = (/** @type {typeof rows[0]} */ {title, text, pieces}, /** @type {number} */ i) => [
    svg('text', {x: left - 8, y: i * height + 17, 'text-anchor': 'end'}, title),
    pieces.map(([name, from, to]) =>
      svg('rect', {x: x(from), y: i * height + 3, width: Math.max(0, x(to) - x(from)), height: height - 6, fill: svgFill(name)})),
    svg('text', {x: x(largest(pieces.map(([, , to]) => to))) + 6, y: i * height + 17}, text),
  ];
  return svg('svg', {class: 'chart', viewBox: `0 0 ${CHART_WIDTH} ${rows.length * height}`, role: 'img', 'aria-label': label}, rows.map(draw));
}

/**
 * @param {StageFloor} floor
 * @returns {unknown}
 */
function ladderChart({ladder, step_ns: step}) {
  const rows = ladder.map(({part, title, ns, share}, i) => {
    const from = sum(ladder.slice(0, i).map((rung) => rung.ns));
    /** @type {[string, number, number][]} */
    const pieces = [[RUNG_FILLS[part], from, from + ns]];
    return {title: capital(title), text: `${duration(ns)}, ${percent(share)}`, pieces};
  });
  return el('figure', null, timeBars('From the floor up to the step', step, rows));
}

/**
 * @param {StageFloor} floor
 * @returns {unknown}
 */
function roleChart({parts}) {
  const timed = parts.filter((part) => part.own_ns > 0);
  const rows = timed.map(({role, own_ns: own, floor_ns: floor, even_routing_ns: even}) => {
    /** @type {[string, number, number][]} */
    const pieces = [[floor === null ? 'other' : 'gap', 0, own], ['routing', 0, Math.min(even ?? 0, own)], ['floor', 0, floor ?? 0]];
    return {title: role, text: duration(own), pieces};
  });
  return el('figure', null, timeBars('Each role’s own time and floor', largest(timed.map((part) => part.own_ns)), rows),
    legend(keyed('floor'), timed.some((part) => part.even_routing_ns) && keyed('routing'), keyed('gap'),
      timed.some((part) => part.floor_ns === null) && el('span', {class: 'key'}, swatch('other'), 'floor not known')));
}

/**
 * Returns points for the roofline chart, for when no call has recorded shapes. The experts get no point, because their bytes are too uncertain.
 * @param {StageFloor | undefined} floor
 * @returns {object[]}
 */
function rolesOnRoofline(floor) {
  const known = floor?.parts.filter((part) => part.flops && part.bytes && part.own_ns && part.role !== 'experts') ?? [];
  return known.map(({role, flops, bytes, own_ns: own, bound, share_of_peak: share}) => ({
    operator: role, shape: 'by the config', kind: role === 'attention' || role === 'linear_attention' ? 'attention' : 'gemm',
    data_type: 'bf16', tflops: Number(flops) / own / 1e3, tb_per_s: Number(bytes) / own / 1e3, flops_per_byte: Number(flops) / Number(bytes),
    bound, share_of_roof: share, total_ns: own, step_ns: own}));
}

/**
 * @param {{data: object, scope: FloorScope, explain: Floors, finding?: {rows: string[]}}} shown
 * @returns {unknown}
 */
function floorSection({data, scope, explain, finding}) {
  const floor = floorOf(explain, scope);
  const {config, sharing, weights, reason} = explain.floor_notes;
  if (!floor) return absent('Not known. ', reason ?? 'These kernels belong to no step.');
  const prefix = floor.complete ? '' : 'at least ';
  const figures = [
    ['Floor', floor.floor_ns && prefix + duration(floor.floor_ns)],
    ['With even routing', floor.even_routing_ns && duration(floor.even_routing_ns)],
    ['Step', duration(floor.step_ns)],
    ['MBU', floor.mbu && prefix + percent(floor.mbu)],
    ['MFU', floor.mfu && prefix + percent(floor.mfu)],
  ];
  return [
    facts(figures, 'tiles large'),
    note('Computed from ', code(config), [sharing, floor.size].filter(Boolean).map((text) => `; ${text}`), '. ', reason),
    weights && note(weights),
    floor.ladder.length > 0 && [ladderChart(floor), roleChart(floor)],
    table('Floor of each role', declaredColumns(data, 'floor_parts'), floor.parts, {
      minor: () => false, marked: (/** @type {FloorPart} */ part) => finding?.rows.includes(part.role)}),
    floor.notes.map((text) => note(text)),
  ];
}
