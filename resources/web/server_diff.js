// @ts-check
// The page of diff for servers' logs: the decode step at each batch size, and what else changed.

/**
 * @typedef {object} StepChange
 * @property {number} batch
 * @property {number} before_ns
 * @property {number} after_ns
 * @property {?number} before_token_ns
 * @property {?number} after_token_ns
 * @property {number} before_samples
 * @property {number} after_samples
 * @property {string} verdict
 * @typedef {{name: string, engine: ?string, version: ?string, model: ?string, device: ?string, summary: string}} ServerSide
 * @typedef {{status: string, title: string, evidence: string, action: ?string}} FindingChange
 * @typedef {object} ServerChange
 * @property {string} name
 * @property {string} summary
 * @property {ServerSide} before
 * @property {ServerSide} after
 * @property {StepChange[]} decode
 * @property {StepChange[]} ranges
 * @property {FindingChange[]} findings
 * @property {object[]} startup
 * @property {object[]} memory
 * @property {object[]} limits
 * @property {?object[]} server_args
 * @typedef {{path: string, runs: number, synthetic: boolean}} ServerRun
 * @typedef {object} ServerDiff
 * @property {string} summary
 * @property {ServerRun} before
 * @property {ServerRun} after
 * @property {?{state: string, message: string}} gate
 * @property {ServerChange[]} servers
 * @property {string[]} caveats
 * @property {Record<string, string>} engine_names
 */

/**
 * Plots both sides' times against the batch size. With speculation they are times per token, as the verdicts are.
 * @param {StepChange[]} rows
 * @returns {unknown}
 */
function batchChangePlot(rows) {
  const unit = rows[0].before_token_ns === null ? 'step' : 'token';
  const times = (/** @type {StepChange} */ row) => [row.before_token_ns ?? row.before_ns, row.after_token_ns ?? row.after_ns];
  const [low, high] = [rows[0].batch / 1.25, rows[rows.length - 1].batch * 1.25];
  const powers = Array.from({length: 20}, (_, i) => 2 ** i).filter((batch) => batch >= low && batch <= high);
  const {node, x, y} = plot(`Time per ${unit} at each batch size`, fittedChartWidth(), 260,
    {title: 'Batch size', low, high, log: true, ticks: powers.length > 1 ? powers : rows.map(({batch}) => batch)},
    {title: `Time per ${unit}`, low: 0, high: largest(rows.flatMap(times)) * 1.1 || 1, format: duration});
  const colours = ['before', 'after'].map((name) => ({style: {color: fillOf(name)?.colour}}));
  for (const row of rows) {
    times(row).forEach((time, side) => {
      const tip = tipped([`Batch ${row.batch}, ${side ? 'after' : 'before'}`, duration(time), counted(side ? row.after_samples : row.before_samples, 'sample')]);
      node.append(marker(side, x(row.batch), y(time), rows.length > 60 ? 3 : 5, {...tip, ...colours[side]}));
    });
  }
  return el('figure', null, node, legend(markerKey(0, 'before', colours[0]), markerKey(1, 'after', colours[1])));
}

/**
 * @param {ServerDiff} data
 * @param {ServerSide} side
 * @returns {string}
 */
function describeServerSide(data, {engine, version, model, device}) {
  return [[engine && data.engine_names[engine], version].filter(Boolean).join(' '), model, device].filter(Boolean).join(', ');
}

/**
 * Returns the parts of one server's report, each as an id, a title and its content.
 * @param {ServerDiff} data
 * @param {ServerChange} server
 * @returns {[string, string, unknown][]}
 */
function serverChangeParts(data, server) {
  const {decode, ranges, findings, startup, memory, limits} = server;
  const listed = (/** @type {string} */ label, /** @type {string} */ name, /** @type {object[]} */ rows) =>
    rows.length === 0 ? absent('Not known.') : table(label, declaredColumns(data, name), rows);
  const card = (/** @type {FindingChange} */ {status, title, evidence, action}) => el('li', null,
    el('div', {class: 'saving'}, el('b', null, capital(status))),
    el('div', null, el('h3', null, title), el('p', null, evidence), status !== 'went' && action && el('p', null, action)));
  return [
    ['decode', 'Decode steps', decode.length === 0 ? absent(server.summary) : [
      decode.length > 1 && batchChangePlot(decode),
      changeTable(data, 'Batch sizes', 'step_changes', decode, {marked: (/** @type {StepChange} */ row) => decode.length > ROWS_AT_FIRST && row.verdict === 'slower'}),
      ranges.length > 0 && el('details', null, el('summary', null, 'By range of batch sizes'), changeTable(data, 'Ranges', 'step_changes', ranges))]],
    ['findings', 'Findings', [facts([['Before', server.before.summary], ['After', server.after.summary]]),
                              findings.length > 0 && el('ol', {class: 'findings'}, findings.map(card))]],
    ['startup', 'Start-up', startup.length === 0 ? absent('Not known.') : changeTable(data, 'Start-up', 'startup_changes', startup)],
    ['memory', 'Memory', listed('Memory', 'memory_changes', memory)],
    ['limits', 'Limits', listed('Limits', 'limit_changes', limits)],
    ['arguments', 'Server arguments', argumentChanges(data, server.server_args)],
  ];
}

/**
 * @param {ServerDiff} data
 * @returns {object}
 */
function serverDiffPage(data) {
  const {servers, gate} = data;
  const only = servers.length === 1 ? servers[0] : null;
  const side = (/** @type {'before'|'after'} */ key) => {
    const {path, runs, synthetic} = data[key];
    const parts = [only && describeServerSide(data, only[key]), runs > 1 && counted(runs, 'run'), synthetic && 'synthetic'];
    return [code(path), el('div', {class: 'note'}, parts.filter(Boolean).join(', '))];
  };
  const named = (/** @type {ServerSide} */ each) => [code(each.name), ' ', describeServerSide(data, each)];
  const whole = (/** @type {ServerChange} */ server, /** @type {number} */ i) => section(`server-${i}`, server.name,
    el('p', null, el('b', null, server.summary)), facts([['Before', named(server.before)], ['After', named(server.after)]]),
    serverChangeParts(data, server).map(([id, title, body]) => (id !== 'decode' || server.decode.length > 0) && [heading(title), body]));
  return {
    title: `${fileName(data.before.path)} → ${fileName(data.after.path)}`,
    head: [el('p', null, el('b', null, data.summary)), facts([['Before', side('before')], ['After', side('after')]], 'tiles'), gateLine(gate),
           data.caveats.filter((text) => text !== data.summary && !gate?.message.includes(text)).map((text) => note('Note: ', text))],
    sections: only ? serverChangeParts(data, only).map(([id, title, body]) => section(id, title, body)) : servers.map(whole),
  };
}
