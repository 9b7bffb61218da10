// The page of triage and explain: the budget, findings, the timeline, then sections about one stage of one rank.

// For each kind of finding: the section that holds its figures, and that link's text.
const EVIDENCE = {
  host: ['idle', 'Idle time'], sync: ['idle', 'Idle time'], range: ['ranges', 'Named ranges'], fusion: ['fusion', 'Fusion table'],
  layer: ['layers', 'Layer heat map'], roofline: ['roofline', 'Roofline'], straggler: ['ranks', 'Rank heat map'],
  communication: ['overlap', 'Overlap table'], guards: ['idle', 'Idle time'], input: ['idle', 'Idle time'],
  rate: ['floor', 'Floor'], kv_cache: ['floor', 'Floor'], floor: ['floor', 'Floor'],
};

// [id, title, draw]. `explain --only` leaves some out.
function traceSections(data) {
  const {explain} = data.traces.find((trace) => trace.explain);
  return [
    ['budget', 'Budget', budgetSection], explain.floor && ['floor', 'Floor', floorSection],
    explain.steps && ['steps', 'Steps', stepsSection], explain.idle && ['idle', 'Idle time', idleSection],
    ['kernels', 'Kernels', kernelSection], ['fusion', 'Fusion', fusionSection], ['overlap', 'Overlap', overlapSection],
    ['flame', 'Flame graph', flameSection], explain.layers && ['layers', 'Layers', layersSection],
    explain.roofline && ['roofline', 'Roofline', rooflineSection], 'ranks' in data && ['ranks', 'Ranks', ranksSection],
    explain.ranges && ['ranges', 'Named ranges', rangesSection],
  ].filter(Boolean);
}

// A scope is one stage of one trace.
function scopesOf(data) {
  const scopes = data.traces.flatMap(({rank, triage}, trace) => {
    const nothing = {stage: 'other', steps: 0, total_ns: 0, own_ns: 0, kernels: [], operators: [], overlap: [], fusion: []};
    return (!triage ? [] : triage.stages.length > 0 ? triage.stages : [nothing]).map((stage) =>
      ({trace, rank, stage, name: (stage.outside_steps ? 'Outside steps' : stageTitle(stage.stage)) + (data.servers?.length > 1 ? ` on server ${triage.server}` : '')}));
  });
  for (const scope of scopes) {
    const twin = scopes.some((other) => other !== scope && other.rank === scope.rank && other.name === scope.name);
    scope.title = twin ? `${scope.name}, trace ${scope.trace + 1}` : scope.name;
  }
  return scopes;
}

// Several files are named by the folder that they share.
function runTitle(data) {
  const [first, ...rest] = data.traces.filter((trace) => trace.triage).map((trace) => trace.triage.path.split('/').slice(0, -1));
  const differs = first.findIndex((folder, i) => rest.some((other) => other[i] !== folder));
  const folder = first.slice(0, differs < 0 ? undefined : differs).filter((name) => name !== '.' && name !== '..').pop();
  return folder ? `Run ${folder}` : `A run of ${counted(data.traces.length, 'trace')}`;
}

function traceHead(data) {
  const shown = data.traces.filter((trace) => trace.shown && trace.triage).map((trace) => trace.triage);
  const path = (trace) => el('div', null, shown.length > 1 && `Trace ${data.traces.findIndex((own) => own.triage === trace) + 1}: `,
    code(trace.path), trace.synthetic && ' (synthetic: its times are simulated)', trace.partial && ' (the file is cut short)');
  return {
    title: data.model ?? (data.servers?.length > 1 ? runTitle(data) : shown[0].architecture) ?? (data.traces.length > 1 ? runTitle(data) : fileName(shown[0].path)),
    head: [el('div', {class: 'note'}, shown.map(path)),
           facts(Object.entries(data.head ?? {}).filter(([name]) => !name.endsWith('Trace') && name !== 'Model'), 'tiles')],
  };
}

function findingCards(data, links, serverCards) {
  const fixes = data.findings.filter((finding) => !finding.trade_off);
  const tradeOffs = data.findings.filter((finding) => finding.trade_off);
  const blind = data.traces.every((trace) => !trace.triage?.gpu.events && !trace.triage?.step_source);
  const most = largest(fixes.map((finding) => finding.gain)) || 1;
  const unit = ({stage, trace}) => (!data.traces[trace].triage?.step_source ? 'in all' : `per ${!stage || stage === 'other' ? '' : `${stage} `}step`);
  const card = (finding) => el('li', null,
    !finding.saving_ns ? el('div', {class: 'saving'}, el('small', null, finding.trade_off ? 'a trade-off' : 'saving not known')) :
    el('div', {class: 'saving'}, el('small', null, finding.unconfirmed ? 'unconfirmed gain' : finding.may_cost_accuracy ? 'may cost accuracy; gains up to' : 'gains up to'), el('b', null, percent(finding.gain)),
       el('small', null, `${duration(finding.saving_ns)} ${unit(finding)}`),
       el('span', {class: 'meter'}, el('i', {style: {width: `${(100 * finding.gain) / most}%`}}))),
    el('div', null, el('h3', null, finding.title), el('p', {class: 'muted'}, finding.evidence), el('p', null, el('b', null, 'Do: '), finding.action)),
    el('div', {class: 'links'}, links(finding)));
  return [
    fixes.length + serverCards.length === 0 ? absent(blind ? NO_GPU_EVENTS : 'No finding: no rule found a change with a clear saving. There may still be much to gain: the budget says what bounds the time and what could help.')
      : el('ol', {class: 'findings'}, serverCards, fixes.map(card)),
    fixes.length > 0 && note(data.workload),
    tradeOffs.length > 0 && el('h3', null, 'Trade-offs'),
    tradeOffs.length > 0 && note('Each of these has a cost that may outweigh what it saves, so measure it before you keep it.'),
    tradeOffs.length > 0 && el('ol', {class: 'findings'}, tradeOffs.map(card)),
  ];
}

function tracePage(data, serverCards = []) {
  const scopes = scopesOf(data);
  const parts = traceSections(data).map(([id, title, draw]) => ({id, title, draw, node: section(id, title)}));
  const timeline = data.detail.views.length > 0 ? new Timeline(data) : null;
  const stages = el('div');
  const ranks = distinct(scopes.map((scope) => scope.rank));
  const weight = ({stage}) => stage.workload_share ?? stage.own_ns / Number.MAX_SAFE_INTEGER;
  const heaviest = (among) => among.reduce((a, b) => (weight(b) > weight(a) ? b : a));
  let current = null;

  const rankChooser = el('select', {'aria-label': 'Rank', onchange: () => {
    const own = scopes.filter((scope) => scope.rank === Number(rankChooser.value));
    show(own.find((scope) => scope.name === current.name) ?? heaviest(own));
  }}, ranks.map((rank) => el('option', {value: rank}, `Rank ${rank}`)));

  function show(scope, finding) {
    if (scope.rank !== current?.rank) {
      const own = scopes.filter(({rank}) => rank === scope.rank);
      refill(stages, choice('Stage', own.map((option) => [option, option.title]), scope, show));
    }
    stages.firstChild.show(scope);
    rankChooser.value = scope.rank;
    current = scope;
    const {server, triage, explain} = data.traces[scope.trace];
    // Sections that compare ranks see only those of this trace's server.
    const own = {...data, ranks: data.ranks ?? data.servers[server].ranks,
                 traces: data.traces.map((trace) => (trace.server === server ? trace : {...trace, explain: undefined}))};
    for (const {id, title, draw, node} of parts) {
      const about = [scope.title, ranks.length > 1 && id !== 'ranks' && `rank ${scope.rank}`];
      refill(node.firstChild, title, el('small', null, about.filter(Boolean).join(', ')));
      refill(node.lastChild, draw({data: own, scope, triage, explain, finding}));
    }
    timeline?.openStage(scope.trace, scope.stage.stage);
  }

  function links(finding) {
    const own = scopes.filter(({trace}) => trace === finding.trace);
    const scope = own.find(({stage}) => stage.stage === finding.stage) ?? own[0] ?? current;
    const [id, text] = parts.some((part) => part.id === EVIDENCE[finding.kind]?.[0]) ? EVIDENCE[finding.kind] : ['kernels', 'Kernel table'];
    const visible = finding.kernels.length > 0 || ['host', 'sync', 'straggler'].includes(finding.kind);
    return [link(id, text, () => show(scope, finding)),
            visible && timeline?.viewsOfServer(finding.trace).length > 0 && link('timeline', 'In the timeline', () => (show(scope, finding), timeline.showEvidence(finding)))];
  }

  show(heaviest(scopes.filter(({trace}) => data.traces[trace].shown)));
  const omitted = data.traces.filter((trace) => !trace.triage).length;
  const notes = [...data.notes.map(({message}) => message), omitted > 0 && `The tables of ${counted(omitted, 'trace')} did not fit in this page. Use --rank to choose which rank comes first.`];
  return {
    ...traceHead(data),
    controls: [stages, ranks.length > 1 && rankChooser],
    sections: [
      parts[0].node,
      section('findings', 'What to fix first', findingCards(data, links, serverCards),
              notes.filter(Boolean).map((text) => note('Note: ', text))),
      section('timeline', 'Timeline', timeline?.node ?? absent('There is nothing to draw: the trace has no steps with events.')),
      ...parts.slice(1).map((part) => part.node),
    ],
  };
}
