// @ts-check
// The charts of one server: its figures and phases over time, and its decode step against the batch size.

/**
 * @typedef {{start_ns: number, end_ns: number, limit: ?string, limits: string[], from: string, name: string, length_ns: number}} Phase
 * @typedef {{batch: number, step_ns: number, p10_ns: number, p90_ns: number, samples: number, floor_ns: ?number}} DecodeRow
 * @typedef {{from_ns: number, to_ns: number}} TimeSpan
 * @typedef {object} ServerView An entry of triage's `servers`, with what only the page needs.
 * @property {string} name
 * @property {?string} summary
 * @property {string} clock
 * @property {number} start_ns
 * @property {number} end_ns
 * @property {number[]} starts
 * @property {{time_ns: ?number, message: string}[]} crashes
 * @property {{path: string}[]} sources
 * @property {boolean} synthetic
 * @property {{total_ns: ?number, parts: {part: string, ns: number}[]}} startup
 * @property {{part: string, bytes: number}[]} memory
 * @property {DecodeRow[]} decode
 * @property {number} [decode_left_out]
 * @property {Phase[]} phases
 * @property {number} [phases_left_out]
 * @property {?RequestsData} requests
 * @property {Record<string, string>} facts
 * @property {string} decode_note
 * @property {string} phases_note
 * @property {?Record<string, (?number)[]>} points Each figure's values, from start_ms to end_ms after start_ns.
 */

/** @type {[string, string, Record<string, string>][]} */
const SERVER_CHARTS = [
  ['Load', 'count', {running: 'requests running'}],
  ['Queue', 'count', {waiting: 'requests waiting'}],
  ['KV cache', 'share', {kv_usage: 'in use', hit_rate: 'prefix hit rate'}],
  ['Decode step', 's', {step_seconds: 'mean time'}],
];
const LIMIT_COLOURS = 4;

/** @returns {number} A narrow window gets a narrow chart, because a scaled one would have tiny text. */
function fittedChartWidth() {
  return clamp(document.documentElement.clientWidth - 50, 300, CHART_WIDTH);
}

/**
 * Shows times as the log wrote them, like sections::ServerClock, and never in the reader's zone.
 * @param {ServerView} server
 * @returns {ChartClock}
 */
function logClock({clock, start_ns}) {
  const origin = clock === 'elapsed' ? start_ns : 0;
  const iso = (/** @type {number} */ ns) => new Date(Math.round((ns - origin) / 1e6)).toISOString();
  if (clock === 'elapsed') {
    const full = (/** @type {number} */ ns) => `+${Math.floor(Math.max(0, ns - origin) / 3600e9)}${iso(Math.max(ns, origin)).slice(13, 19)}`;
    return {midnight: () => origin, tick: full, full};
  }
  return {
    midnight: () => 0,
    tick: (ns, seconds) => iso(ns).slice(seconds < 21600 ? 11 : 5, seconds < 60 ? 19 : 16).replace('T', ' '),
    full: (ns) => iso(ns).slice(clock === 'no_year' ? 5 : 0, 19).replace('T', ' ') + (clock === 'absolute' ? ' UTC' : ''),
  };
}

/**
 * Averages one figure's points into evenly spaced columns. A column that no point covers is null, and so is a gap.
 * The hit rate is weighted by prompt tokens and has wider columns, because that of one prompt jumps between 0 and 1.
 * @param {ServerView} server
 * @param {string} name
 * @param {TimeFrame} frame
 * @returns {EvenSamples}
 */
function resample({points, start_ns}, name, {from_ns, to_ns, width}) {
  const ofTokens = name === 'hit_rate';
  const count = clamp(Math.floor((to_ns - from_ns) / (ofTokens ? 10e9 : 1e9)), 1, Math.floor(width / (ofTokens ? 12 : 2)));
  const step_ns = (to_ns - from_ns) / count;
  const [sums, weights] = [Array(count).fill(0), Array(count).fill(0)];
  const column = (/** @type {?number} */ ms) => (start_ns - from_ns + Number(ms) * 1e6) / step_ns;
  points?.[name].forEach((value, i) => {
    if (value === null) return;
    const [first, last] = [column(points.start_ms[i]), column(Math.max(Number(points.end_ms[i]), Number(points.start_ms[i]) + 1))];
    for (let at = Math.max(0, Math.floor(first)); at < Math.min(count, last); ++at) {
      const weight = (Math.min(last, at + 1) - Math.max(first, at)) * (ofTokens ? Number(points.input_tokens[i]) / (last - first) : 1);
      sums[at] += weight * value;
      weights[at] += weight;
    }
  });
  return {start_ns: from_ns, step_ns, values: sums.map((total, at) => (weights[at] > 0 ? total / weights[at] : null))};
}

/**
 * @param {ServerView} server
 * @param {?string} limit
 * @returns {string} The class that gives a limit its colour.
 */
function limitClass(server, limit) {
  if (limit === null) return 'no-limit';
  return `limit-${distinct(server.phases.map((phase) => phase.limit).filter(Boolean)).indexOf(limit) % LIMIT_COLOURS}`;
}

/**
 * @param {Phase} phase
 * @returns {string}
 */
function phaseTitle({name}) {
  return name === 'none' ? 'no limit' : name;
}

/**
 * A row of named buttons that lines up with the charts below it.
 * @param {ServerView} server
 * @param {Phase[]} phases
 * @param {TimeFrame} frame
 * @param {(phase: Phase) => void} open
 * @returns {HTMLElement}
 */
function phaseStrip(server, phases, frame, open) {
  const {x} = plot('', frame.width, 0, timeAxis(frame), {low: 0, high: 1});
  const share = (/** @type {number} */ ns) => (100 * x(clamp(ns, frame.from_ns, frame.to_ns))) / frame.width;
  return el('div', {class: 'phase-strip', role: 'group', 'aria-label': 'Phases'}, el('span', null, 'Phase'), phases.map((phase) => {
    const width = share(phase.end_ns) - share(phase.start_ns);
    // A narrow one has no room for its name, and the keyboard reaches it through the table of phases.
    const narrow = (width / 100) * frame.width < 44;
    return button(narrow ? '' : phaseTitle(phase), () => open(phase), {
      class: limitClass(server, phase.limit), tabindex: narrow && -1, style: {left: `${share(phase.start_ns)}%`, width: `${width}%`},
      ...tipped([phaseTitle(phase), `from ${phase.from}, for ${longDuration(phase.length_ns)}`])});
  }));
}

/**
 * @param {number} ns
 * @returns {string}
 */
function longDuration(ns) {
  const minutes = Math.round(ns / 60e9);
  if (ns < 120e9) return duration(ns);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/**
 * @param {ServerView} server
 * @param {TimeSpan} span
 * @param {(phase: Phase) => void} open It is called for a phase that the reader clicks.
 * @returns {unknown}
 */
function serverTimeCharts(server, {from_ns, to_ns}, open) {
  const phases = server.phases.filter((phase) => phase.start_ns < to_ns && phase.end_ns > from_ns);
  const limited = phases.filter((phase) => phase.limit !== null);
  const events = [...server.starts.map((at) => ({kind: 'start', at, text: 'The server started'})),
    ...server.crashes.map(({time_ns, message}) => ({kind: 'crash', at: Number(time_ns), text: `Crash: ${message}`}))]
    .filter(({at}) => at >= from_ns && at <= to_ns);
  /** @type {TimeFrame} */
  const frame = {
    from_ns, to_ns, width: fittedChartWidth(), clock: logClock(server),
    marks: (box, x) => [
      limited.map((phase) => svg('rect', {class: `phase ${limitClass(server, phase.limit)}`, x: x(phase.start_ns), y: box.top,
        width: Math.max(1, x(phase.end_ns) - x(phase.start_ns)), height: box.bottom - box.top, onclick: () => open(phase)})),
      events.map(({kind, at}) => svg('path', {class: `event ${kind}`, d: `M${x(at)} ${box.top}V${box.bottom}`}))],
    describeMarks: (from, to) => [
      ...phases.filter((phase) => phase.start_ns <= (from + to) / 2 && phase.end_ns > (from + to) / 2).map((phase) => `Phase: ${phaseTitle(phase)}`),
      ...distinct(events.filter(({at}) => at >= from - 1e6 && at <= to + 1e6).map(({text}) => text))],
  };
  const chart = (/** @type {[string, string, Record<string, string>]} */ [title, unit, labels]) => {
    const names = Object.keys(labels).filter((name) => server.points?.[name].some((value) => value !== null));
    const lines = names.map((name, key) => ({samples: resample(server, name, frame), key}));
    return lines.length > 0 && timeChart(frame, {title, unit, labels: names.map((name) => labels[name])}, lines);
  };
  const key = (/** @type {string} */ title, /** @type {SVGElement} */ shape) =>
    el('span', {class: 'key'}, svg('svg', {width: 14, height: 14, 'aria-hidden': 'true'}, shape), title);
  return [phaseStrip(server, phases, frame, open), SERVER_CHARTS.map(chart), legend(
    distinct(limited.map((phase) => phase.limit)).map((limit) => key(limit, svg('rect', {class: `phase ${limitClass(server, limit)}`, width: 14, height: 14}))),
    distinct(events.map(({kind}) => kind)).map((kind) => key(kind, svg('path', {class: `event ${kind}`, d: 'M7 0V14'}))),
    el('span', {class: 'muted'}, 'A line has a gap where the server was idle or its figure is not known.'))];
}

/**
 * @param {DecodeRow[]} rows
 * @returns {HTMLElement}
 */
function decodeChart(rows) {
  const floors = rows.filter((row) => row.floor_ns !== null);
  const batches = largest(rows.map((row) => row.batch));
  const most = largest(rows.map((row) => row.samples));
  // One odd sample must not flatten the rest, so a spread may run off the top.
  const top = 1.15 * largest(rows.map((row) => Math.max(row.step_ns, row.floor_ns ?? 0)));
  const {node, x, y} = plot('Decode step by batch size', fittedChartWidth(), 280,
    {title: 'Batch size', low: 0, high: batches * 1.04, ticks: roundTicks(0, batches, 6).ticks.filter(Number.isInteger)},
    {title: 'Decode step', low: 0, high: top, format: duration});
  fill(node, null, [
    floors.length > 0 && svg('path', {class: 'line series-1', d: `M${floors.map((row) => `${x(row.batch)} ${y(row.floor_ns)}`).join('L')}`}),
    floors.length <= 32 && floors.map((row) => marker(1, x(row.batch), y(row.floor_ns), 3, {})),
    rows.map((row) => [
      svg('path', {class: 'line thin series-0', d: `M${x(row.batch)} ${y(row.p10_ns)}V${y(Math.min(top, row.p90_ns))}`}),
      marker(0, x(row.batch), y(row.step_ns), 2 + 4 * Math.sqrt(row.samples / most), {role: 'img', ...tipped([
        `Batch ${row.batch}: ${duration(row.step_ns)}`, `P10 to P90: ${duration(row.p10_ns)} to ${duration(row.p90_ns)}`,
        counted(row.samples, 'sample'), row.floor_ns !== null && `Floor: ${duration(row.floor_ns)}`])})])]);
  return el('figure', null, node, legend(markerKey(0, 'median, with P10 to P90', {}), floors.length > 0 && markerKey(1, 'floor', {}),
    el('span', {class: 'muted'}, 'Larger marks have more samples.')));
}
