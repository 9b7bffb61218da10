// @ts-check
// The page of tune: the launch command to copy, every trial, and latency against throughput with the limits drawn.

/**
 * @typedef {Record<string, ?number>} TuneRun
 * @typedef {{number: number, purpose: string, status: string, value: ?number, duration_ns: number, runs: TuneRun[]}} TuneLaunch
 * @typedef {{title: string, unit: string, before: number, after: number}} TuneFigure
 * @typedef {object} TuneTrial
 * @property {string} label
 * @property {string} status
 * @property {?string} reason
 * @property {?string} problem
 * @property {?number} predicted_gain
 * @property {?number} measured_gain
 * @property {string[]} command
 * @property {TuneLaunch[]} launches
 * @typedef {object} TuneData
 * @property {string} verdict
 * @property {string} summary
 * @property {string} shell_line
 * @property {string} workload
 * @property {string[]} command
 * @property {{text: string, unit: string}} objective
 * @property {boolean} per_gpu
 * @property {{estimate: ?number, low: ?number, high: ?number}} gain
 * @property {{max_concurrency: ?number, request_rate: ?number}} load
 * @property {TuneFigure[]} before_and_after
 * @property {?Record<string, number>} goodput_slos_ms
 * @property {number} launches
 * @property {number} duration_ns
 * @property {TuneTrial[]} trials
 * @property {string} trials_note
 * @property {{label: string}[]} predictions
 * @property {string} predictions_note
 * @property {{label: string, reason: string}[]} not_tried
 * @property {?{stages: {stage: string, summary: string}[]}} trace_diff
 */

/**
 * @param {TuneData} data
 * @param {TuneTrial} trial
 * @returns {number} The shape of its markers: 0 for the chosen configuration, 1 for the baseline and 2 for the others.
 */
function trialShape(data, trial) {
  if (trial === data.trials[0]) return 1;
  return JSON.stringify(trial.command) === JSON.stringify(data.command) ? 0 : 2;
}

/**
 * @param {TuneData} data
 * @param {string[]} latency Its name in fields, its title, and its name in the limits.
 * @returns {unknown}
 */
function trialPlot(data, [measure, title, limitName]) {
  const points = data.trials.flatMap((trial) => trial.launches.flatMap((launch) => launch.runs.map((run) => (
    {trial, launch, run, shape: trialShape(data, trial), x: run.request_throughput ?? 0, y: run[`p90_${measure}_ms`] ?? 0}))))
    .filter((point) => point.y > 0).sort((a, b) => b.shape - a.shape);
  if (points.length === 0) return null;
  const limit = data.goodput_slos_ms?.[limitName];
  const latencies = points.map((point) => point.y).concat(limit ? [limit] : []);
  const log = largest(latencies) > 30 * smallest(latencies);
  const {node, x, y, box} = plot(`${title} against throughput`, 610, 270,
    {title: 'Requests a second', low: 0, high: largest(points.map((point) => point.x)) * 1.08},
    {title: `${title}, p90`, low: log ? smallest(latencies) / 1.5 : 0, high: largest(latencies) * (log ? 1.5 : 1.15), log, format: milliseconds});
  fill(node, null, [
    limit && [svg('path', {class: 'axis limit', d: `M${box.left} ${y(limit)}H${box.right}`}),
      svg('text', {x: box.left + 6, y: y(limit) - 5}, `SLO ${milliseconds(limit)}`)],
    points.map((point) => marker(point.shape, x(point.x), y(point.y), point.shape === 2 ? 3.5 : 5, {tabindex: 0, role: 'img', ...tipped([
      point.trial.label, `Launch ${point.launch.number}, load ${loadOf(point.run)}`, `${milliseconds(point.y)} at ${figure(point.x)} requests a second`])}))]);
  return el('figure', null, node);
}

/**
 * @param {TuneData} data
 * @returns {unknown}
 */
function trialTable(data) {
  const value = (/** @type {number} */ number) => `${figure(number)} ${data.objective.unit}`;
  const details = (/** @type {TuneTrial} */ trial) => [
    trial.problem && el('pre', {class: 'text'}, trial.problem),
    table('Launches', declaredColumns(data, 'tune_launches', {status: words, value}), trial.launches)];
  return table('Trials', declaredColumns(data, 'tune_trials', {value}), data.trials, {details});
}

/**
 * @param {TuneData} data
 * @returns {object}
 */
function tunePage(data) {
  const {estimate, low, high} = data.gain;
  const growth = signed(percent);
  const improved = data.verdict === 'improved';
  const plots = [['ttft', 'Time to first token', 'ttft'], ['tpot', 'Time per output token', 'tpot'], ['e2e_latency', 'End to end', 'e2el']];
  const stages = data.trace_diff?.stages ?? [];
  return {
    title: `Tune: ${words(data.verdict)}`,
    head: facts([['Objective', data.objective.text + (data.per_gpu ? ', per GPU' : '')], ['Workload', data.workload],
      ['Search', `${counted(data.launches, 'launch')} in ${duration(data.duration_ns)}`]], 'tiles'),
    sections: [
      section('result', 'Result', el('p', null, data.summary), el('pre', {class: 'copy', tabindex: 0}, data.shell_line),
        data.shell_line.includes('[redacted]') && el('p', null, 'Replace [redacted] with your key before you run it.'),
        facts([['Gain', improved && estimate !== null ? growth(estimate) : null], ['95% interval', improved && low !== null ? `${growth(low)} to ${growth(high)}` : null],
          ['Concurrency', data.load.max_concurrency], ['Requests a second', data.load.request_rate]], 'tiles large'),
        improved && table('Before and after', declaredColumns(data, 'tune_confirmed'), data.before_and_after)),
      section('trials', 'Trials', trialTable(data),
        note(data.trials_note),
        data.predictions.length > 0 && [table('Predicted and measured', declaredColumns(data, 'tune_predictions'), data.predictions),
          note(data.predictions_note)],
        data.not_tried.length > 0 && table('Not tried', declaredColumns(data, 'tune_not_tried'), data.not_tried)),
      section('latency', 'Latency against throughput',
        legend(improved && markerKey(0, 'chosen configuration'), markerKey(1, 'baseline'), markerKey(2, 'other trials'),
          el('span', {class: 'muted'}, 'A point is one load on one launch. Lower and further right is better.')),
        el('div', {class: 'pair'}, plots.map((latency) => trialPlot(data, latency)))),
      section('steps', 'What changed in the steps', stages.length === 0 ? absent('Steps were not compared, because the baseline and a winner were not both profiled.')
        : stages.map((stage) => [heading(stageTitle(stage.stage)), stageChange(data, stage)])),
    ],
  };
}
