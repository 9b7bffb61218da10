// @ts-check
// The page of `triage` for logs, saved metrics and histories. If there are traces too, their sections follow.

/**
 * @typedef {object} ServerFinding
 * @property {string} title
 * @property {string} evidence
 * @property {string} action
 * @property {string} kind
 * @property {string} server
 * @property {?number} trace
 * @property {?number} since_ns
 * @property {string} when
 * @property {boolean} trade_off
 * @property {?number} requests
 * @property {string[]} traceback
 * @typedef {object} TriageData
 * @property {?string} model
 * @property {ServerView[]} server_views
 * @property {boolean} names_servers
 * @property {ServerFinding[]} findings
 * @property {{message: string}[]} notes
 * @property {object[]} [traces]
 */

/**
 * @param {ServerView} server
 * @returns {unknown}
 */
function serverFacts({facts: lines, startup, memory}) {
  const title = (/** @type {{part: string}} */ {part}) => words(part).replace('kv', 'KV');
  const gibibytes = (/** @type {number} */ bytes) => `${(bytes / 2 ** 30).toFixed(2)} GiB`;
  const [total, bytes] = [startup.total_ns, sum(memory.map((part) => part.bytes))];
  const tables = {
    'Start-up': startup.parts.length > 0 && el('div', null, heading(total === null ? 'Start-up (its total is not known)' : `Start-up: ${duration(total)}`),
      table('Start-up', [textColumn('Part', title), timeColumn('Time', 'ns'),
        shareColumn('Share', (/** @type {{ns: number}} */ {ns}) => (total ? ns / total : null))], startup.parts)),
    Memory: memory.length > 0 && el('div', null, heading('Memory of one rank'),
      table('Memory', [textColumn('Part', title), numberColumn('Size', 'bytes', gibibytes),
        shareColumn('Share', (/** @type {{bytes: number}} */ part) => (bytes ? part.bytes / bytes : null))], memory)),
  };
  const drawn = Object.entries(tables).filter(([, node]) => node);
  return [facts(Object.entries(lines).filter(([name]) => !drawn.some(([own]) => own === name)), 'facts wide'),
    el('div', {class: 'pair'}, drawn.map(([, node]) => node))];
}

/**
 * Returns the phase with a margin on each side, which shows how it differs from its neighbours.
 * @param {ServerView} server
 * @param {{start_ns: number, end_ns: number}} phase
 * @returns {TimeSpan}
 */
function spanAround(server, {start_ns, end_ns}) {
  const margin = Math.max(30e9, (end_ns - start_ns) / 4);
  return {from_ns: Math.max(server.start_ns, start_ns - margin), to_ns: Math.min(server.end_ns, end_ns + margin)};
}

/** The sections about one server at a time. */
class ServerSections {
  /** @param {TriageData} data */
  constructor(data) {
    const views = data.server_views;
    this.data = data;
    this.server = views.find(({name}) => name === data.findings[0]?.server) ?? views[0];
    /** @type {?Phase} */
    this.phase = null;
    /** @type {?TimeSpan} */
    this.span = null;
    this.chooser = views.length > 1 && el('select', {'aria-label': 'Server', onchange: () => this.show(views[this.chooser.selectedIndex])},
      views.map(({name}) => el('option', null, name)));
    const timed = views.some(({points}) => points);
    this.parts = [
      {id: 'load', title: 'Over time', draw: () => this.drawCharts(), wanted: timed},
      {id: 'phases', title: 'Phases', draw: () => this.drawPhases(), wanted: timed},
      {id: 'decode', title: 'Decode steps', draw: () => this.drawDecodeSteps(), wanted: views.some(({decode}) => decode.length > 0)},
      {id: 'server', title: 'Server', draw: () => serverFacts(this.server), wanted: true},
    ].filter(({wanted}) => wanted).map((part) => ({...part, node: section(part.id, part.title)}));
    this.requests = views.some(({requests}) => requests) ? new RequestSections(data) : null;
    this.width = fittedChartWidth();
    this.show(this.server);
    addEventListener('resize', () => this.width !== fittedChartWidth() && this.show(this.server, this.phase, this.span));
  }

  /**
   * @param {ServerView} server
   * @param {?Phase} [phase] The phase to mark.
   * @param {?TimeSpan} [span] The time to draw. The default is the time around the phase, or else all of it.
   */
  show(server, phase = null, span = phase && spanAround(server, phase)) {
    Object.assign(this, {server, phase, span, width: fittedChartWidth()});
    if (this.chooser) this.chooser.selectedIndex = this.data.server_views.indexOf(server);
    for (const {title, draw, node} of this.parts) {
      refill(node.firstChild, title, this.data.names_servers && el('small', null, server.name));
      refill(node.lastChild, draw());
    }
    this.requests?.show(server.requests, this.data.names_servers ? server.name : null);
  }

  /** @param {?Phase} phase */
  open(phase) {
    showTip();
    this.show(this.server, phase);
    goTo('load');
  }

  drawCharts() {
    const {server, phase} = this;
    if (!server.points) return absent('Not known: the evidence has no load with times.');
    const span = this.span ?? {from_ns: server.start_ns, to_ns: server.end_ns};
    const {full} = logClock(server);
    return [el('div', {class: 'toolbar'}, el('span', {class: 'muted'}, `${full(span.from_ns)} to ${full(span.to_ns)}`, phase && `, around the phase from ${phase.from}: ${phaseTitle(phase)}`),
      this.span && button('Show the whole time', () => this.open(null))), serverTimeCharts(server, span, (clicked) => this.open(clicked))];
  }

  drawPhases() {
    const {phases, phases_left_out, phases_note, points} = this.server;
    if (!points) return absent('Not known.');
    const columns = declaredColumns(this.data, 'server_phases', {
      from: (/** @type {string} */ text, /** @type {Phase} */ phase) => button(text, () => this.open(phase)), length_ns: longDuration});
    return [table('Phases', columns, phases, {marked: (/** @type {Phase} */ phase) => phase === this.phase, leftOut: phases_left_out}),
      note(phases_note)];
  }

  drawDecodeSteps() {
    const {decode, decode_left_out, decode_note} = this.server;
    if (decode.length === 0) return absent('Not known.');
    const common = new Set([...decode].sort((a, b) => b.samples - a.samples).slice(0, ROWS_AT_FIRST));
    return [decodeChart(decode), note(decode_note), table('Decode steps', declaredColumns(this.data, 'server_decode'), decode,
      {minor: (/** @type {DecodeRow} */ row) => !common.has(row), leftOut: decode_left_out})];
  }

  /**
   * Returns a link to the longest phase with the finding's limit, to the requests that it harmed, to the minutes before
   * its crash, or else to its server.
   * @param {ServerFinding} finding
   * @returns {unknown}
   */
  linkTo({server: name, kind, since_ns, requests}) {
    const server = this.data.server_views.find((view) => view.name === name) ?? this.server;
    const [phase] = server.phases.filter(({limits}) => limits.includes(kind)).sort((a, b) => b.length_ns - a.length_ns);
    if (server.points && phase) return link('load', 'Show its phase', () => this.show(server, phase));
    if (server.requests && requests !== null) return link('requests', 'Show the requests', () => this.show(server));
    if (!server.points || since_ns === null) return link('server', 'Show the server', () => this.show(server));
    return link('load', 'Show that time', () => this.show(server, null, spanAround(server, {start_ns: since_ns - 240e9, end_ns: since_ns})));
  }
}

/**
 * Draws a finding about a server. `bench`'s page uses it too.
 * @param {ServerFinding} finding
 * @param {unknown} links
 * @param {boolean} [namesServer]
 * @returns {HTMLElement}
 */
function serverFindingCard({title, server, kind, when, trade_off, requests, evidence, action, traceback = []}, links, namesServer = false) {
  return el('li', null,
    el('div', {class: 'saving'}, code(kind), el('small', null, when), requests !== null && el('small', null, `harmed ${counted(requests, 'request')}`),
      trade_off && el('small', null, 'a trade-off')),
    el('div', null, el('h3', null, title, namesServer && ` (server ${server})`), el('p', {class: 'muted'}, evidence),
      action && el('p', null, el('b', null, 'Do: '), action),
      traceback.length > 0 && el('details', null, el('summary', null, 'The end of its traceback'), el('pre', {class: 'text'}, traceback.join('\n')))),
    el('div', {class: 'links'}, links));
}

/**
 * @param {TriageData} data
 * @returns {object}
 */
function triagePage(data) {
  const views = data.server_views;
  if (views.length === 0) return tracePage(data);
  const servers = new ServerSections(data);
  const cards = data.findings.filter(({trace}) => trace === null).map((finding) => serverFindingCard(finding, servers.linkTo(finding), data.names_servers));
  const traces = data.traces && tracePage({...data, findings: data.findings.filter(({trace}) => trace !== null)}, cards);
  const isFindings = (/** @type {HTMLElement} */ node) => node.id === 'findings';
  const findings = traces?.sections.find(isFindings) ?? section('findings', 'What to fix first',
    cards.length > 0 ? el('ol', {class: 'findings'}, cards) : absent('No finding.'), data.notes.map(({message}) => note('Note: ', message)));
  return {
    title: data.model ?? (data.names_servers ? 'Several servers' : fileName(views[0].sources[0]?.path ?? views[0].name)),
    head: views.map(({name, summary, synthetic, requests}) => el('p', {class: 'summary'}, data.names_servers && el('b', null, `${name}: `), summary,
      requests?.verdict && !summary?.includes(requests.verdict) && ` ${requests.verdict}`,
      synthetic && el('span', {class: 'note'}, ' The log is synthetic: its figures are simulated.'))),
    controls: [servers.chooser, traces?.controls],
    sections: [findings, ...(servers.requests?.nodes ?? []), ...servers.parts.map(({node}) => node),
      ...(traces ? [section('traces', 'Traces', traces.head), ...traces.sections.filter((/** @type {HTMLElement} */ node) => !isFindings(node))] : [])],
  };
}
