// @ts-check
// The page of `history`. It draws every figure on one time axis, and marks the incidents, which open their evidence.

/**
 * @typedef {EvenSamples & {name: string, unit: string, run: number}} Series
 * @typedef {{from_ns: number, to_ns: number, series: Series[]}} Stretch
 * @typedef {object} EngineProcess
 * @property {number} pid
 * @property {?string} no_stacks
 * @property {string[]} last_gpu_work
 * @property {{thread: string, frames: string[]}[]} stacks
 * @typedef {object} Incident
 * @property {string} code
 * @property {string} title
 * @property {string} evidence
 * @property {?string} action
 * @property {?string} folder
 * @property {number} run
 * @property {number} start_ns
 * @property {?number} end_ns
 * @property {Stretch} [around]
 * @property {?{processes: EngineProcess[]}} [details]
 * @property {string[]} [console]
 * @typedef {{id: number, name: string, engine: ?string, host: string, start_ns: number, last_ns: number, exit: ?string}} RecordedRun
 * @typedef {Stretch & {folder: string, runs: RecordedRun[], incidents: Incident[], warnings: {message: string}[]}} HistoryData
 */

/** @type {[string, Record<string, string>][]} */
const HISTORY_CHARTS = [
  ['Output tokens a second', {output_tokens_per_second: 'output'}],
  ['Input tokens a second', {input_tokens_per_second: 'input'}],
  ['Time to first token', {p50_first_token_seconds: 'median, at most', p99_first_token_seconds: 'p99 of the worst second, at most'}],
  ['Time between tokens', {p50_inter_token_seconds: 'median, at most', p99_inter_token_seconds: 'p99 of the worst second, at most'}],
  ['Requests', {running: 'running', waiting: 'waiting, worst second'}],
  ['KV cache in use', {kv_cache_usage: 'worst second'}],
  ['Preemptions a second', {preemptions_per_second: 'preemptions'}],
  ['GPU busy', {gpu_busy: 'mean of the GPUs'}],
  ['GPU memory', {gpu_memory_bytes: 'the fullest GPU'}],
  ['CPU cores in use', {cpu_cores: 'the engine'}],
  ['CPU pressure', {host_cpu: 'host busy', cpu_wait: 'engine waiting for a core'}],
];

/**
 * @param {number} ns
 * @param {Intl.DateTimeFormatOptions} [options]
 * @returns {string} In the reader's zone.
 */
function clockTime(ns, options = {dateStyle: 'medium', timeStyle: 'medium'}) {
  return new Date(ns / 1e6).toLocaleString('en-GB', options);
}

/** @type {ChartClock} */
const READERS_CLOCK = {
  midnight: (ns) => new Date(ns / 1e6).getTimezoneOffset() * 60e9,
  tick: (ns, seconds) => clockTime(ns, seconds < 60 ? {timeStyle: 'medium'} : seconds < 21600 ? {timeStyle: 'short'} : {weekday: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit'}),
  full: (ns) => clockTime(ns),
};

/**
 * Each hue is far from those just before it, and reads on a light page and on a dark one.
 * @param {RecordedRun[]} runs
 * @param {number} id
 * @returns {{color: string}}
 */
function runStyle(runs, id) {
  return {color: `hsl(${(212 + 137.5 * runs.findIndex((run) => run.id === id)) % 360} 65% 46%)`};
}

/**
 * @param {RecordedRun[]} runs
 * @returns {unknown}
 */
function runLegend(runs) {
  return legend(runs.map((run) => markerKey(0, `Run ${run.id}: ${run.name}`, {style: runStyle(runs, run.id)})));
}

/**
 * With several runs, the colour tells the runs apart, and the dashes the figures.
 * @param {Stretch} stretch
 * @param {RecordedRun[]} runs Those that have figures in the stretch.
 * @param {[string, Record<string, string>]} chart
 * @param {TimeFrame['marks']} marks
 * @returns {unknown}
 */
function historyChart({from_ns, to_ns, series}, runs, [title, labels], marks) {
  const own = series.filter(({name}) => name in labels);
  const lines = own.map((samples) => ({samples, key: Object.keys(labels).indexOf(samples.name),
    ...(runs.length > 1 && {style: runStyle(runs, samples.run), prefix: `Run ${samples.run}: `})}));
  if (own.length === 0 || (highestValue(lines) === 0 && title.startsWith('Preempt'))) return null;
  return timeChart({from_ns, to_ns, width: CHART_WIDTH, clock: READERS_CLOCK, marks}, {title, unit: own[0].unit, labels: Object.values(labels)}, lines);
}

/**
 * @param {EngineProcess} process
 * @returns {unknown}
 */
function processEvidence({no_stacks, last_gpu_work, stacks}) {
  return [last_gpu_work.length > 0 && note('Last GPU work: ', code(last_gpu_work.join(', '))), no_stacks && absent('No stacks: ', no_stacks),
    stacks.map(({thread, frames}) => el('pre', {class: 'text'}, [`Thread ${thread}`, ...frames].join('\n  ')))];
}

/**
 * @param {HistoryData} data
 * @param {Incident} incident
 * @returns {unknown}
 */
function incidentEvidence(data, incident) {
  const processes = incident.details?.processes ?? [];
  return [
    heading(`${incident.title}, at ${clockTime(incident.start_ns)}`), el('p', null, incident.evidence), incident.action && el('p', null, el('b', null, 'Do: '), incident.action),
    incident.folder ? note('Its files: ', code(incident.folder)) : absent('It has no evidence folder.'),
    processes.length > 0 && table('Processes', [...declaredColumns(data, 'evidence_processes', {pid: String}),
      nameColumn('Innermost frame', (/** @type {EngineProcess} */ each) => each.stacks[0]?.frames[0] ?? '')], processes, {details: processEvidence}),
    incident.console?.length ? el('details', null, el('summary', null, 'The last console lines'), el('pre', {class: 'text'}, incident.console.join('\n'))) : null];
}

/**
 * @param {HistoryData} data
 * @returns {object}
 */
function historyPage(data) {
  if (data.runs.length === 0) return {title: 'History', head: absent('Nothing was recorded at that time.'), sections: []};
  const endOf = (/** @type {Incident} */ each) => each.end_ns ?? data.runs.find((run) => run.id === each.run)?.last_ns ?? data.to_ns;
  const [charts, evidence] = [el('div', null), el('div', {id: 'evidence', tabindex: -1})];
  const show = (/** @type {?Incident} */ chosen) => {
    const stretch = chosen?.around ?? data;
    const runs = data.runs.filter((run) => stretch.series.some((series) => series.run === run.id));
    const marked = data.incidents.filter((each) => each.start_ns <= stretch.to_ns && endOf(each) >= stretch.from_ns).slice(-300);
    const bands = (/** @type {{top: number, bottom: number}} */ box, /** @type {(ns: number) => number} */ x) => marked.map((each) => svg('rect', {
      class: 'band', x: x(each.start_ns), y: box.top, width: Math.max(4, x(endOf(each)) - x(each.start_ns)), height: box.bottom - box.top,
      onclick: () => open(each)}, svg('title', null, `${each.title}: click for its evidence`)));
    refill(evidence, chosen && incidentEvidence(data, chosen));
    refill(charts, el('div', {class: 'toolbar'}, el('span', {class: 'muted'}, `${clockTime(stretch.from_ns)} to ${clockTime(stretch.to_ns)}`), chosen && button('Show the whole time', () => show(null))),
      marked.length > 0 && el('p', {class: 'muted'}, 'Shaded periods are incidents.'),
      runs.length > 1 && runLegend(runs), HISTORY_CHARTS.map((chart) => historyChart(stretch, runs, chart, bands)));
  };
  const open = (/** @type {Incident} */ incident) => {
    show(incident);
    goTo('evidence');
  };
  show(null);
  const time = (/** @type {number} */ ns) => clockTime(ns);
  return {
    title: 'History',
    head: [facts([['From', clockTime(data.from_ns)], ['To', clockTime(data.to_ns, {dateStyle: 'medium', timeStyle: 'long'})], ['Incidents', String(data.incidents.length)]], 'tiles'),
      data.warnings.map(({message}) => el('p', {class: 'warning'}, message))],
    sections: [
      section('incidents', 'Incidents', data.incidents.length === 0 ? absent('None.') : table('Incidents', declaredColumns(data, 'history_incidents', {
        start_ns: (/** @type {number} */ ns, /** @type {Incident} */ each) => button(clockTime(ns), () => open(each)),
        lasted_ns: (/** @type {number} */ ns, /** @type {Incident} */ each) => duration(ns) + (each.end_ns === null ? ', no end' : ''),
      }), [...data.incidents].reverse()), evidence),
      section('figures', 'Figures', charts),
      section('runs', 'Runs', table('Runs', declaredColumns(data, 'history_runs', {start_ns: time, last_ns: time}), data.runs)),
    ],
  };
}
