// Who waits for whom.

const MOST_HEAT_CELLS = 8000;

function rankHeatMap(ranks, stage, field) {
  const traces = ranks.traces.map((trace) => ({...trace, own: trace.steps.filter((step) => step.stage === stage)}))
    .filter((trace) => trace.own.length > 0);
  const most = Math.min(300, Math.floor(MOST_HEAT_CELLS / traces.length));
  const cell = (step) => ({value: step[field], lines: [`period ${duration(step.period_ns)}`, `compute ${duration(step.busy_ns)}`,
                                                      `waiting ${duration(step.wait_ns)}`, `transfer ${duration(step.transfer_ns)}`]});
  const rows = traces.map((trace) => ({title: `${trace.rank === ranks.straggler ? '▲ ' : ''}Rank ${trace.rank}`, cells: trace.own.slice(0, most).map(cell)}));
  const longest = traces.reduce((a, b) => (b.own.length > a.own.length ? b : a), traces[0]);
  const cut = traces.some((trace) => trace.own.length > most || trace.steps_left_out > 0);
  return [heatMap('Each rank’s steps', rows, 'Step', (column) => longest.steps.indexOf(longest.own[column])),
          cut && note('Only the first steps are drawn. The table includes all of them.')];
}

function ranksSection({data, scope, finding}) {
  const {ranks} = data;
  if (!ranks) return absent('Only one rank’s trace was read. To compare ranks, pass the folder that holds the traces of all ranks.');
  const name = scope.stage.stage;
  const stage = ranks.stages.find((own) => own.stage === name);
  const verdict = [el('p', null, ranks.verdict), ranks.caveats.map((text) => note(text))];
  if (!stage) return [verdict, absent('The ranks have no steps of this stage to compare.')];
  const imbalance = ranks.imbalance.filter((row) => row.stage === name);
  const lateLayers = ranks.late_layers.filter((row) => row.stage === name);
  const sites = ranks.straggler_detail?.stage === name ? ranks.straggler_detail.sites : [];
  return [
    verdict,
    switchable('Measure', [['busy_ns', 'Compute'], ['wait_ns', 'Waiting for others'], ['period_ns', 'Period']], (field) => rankHeatMap(ranks, name, field)),
    heading('Per step'),
    table('Ranks', declaredColumns(data, 'stage_ranks', {rank: (rank) => (rank === ranks.straggler ? `▲ ${rank}` : rank)}), stage.ranks,
          {marked: (row) => finding?.kind === 'straggler' && row.rank === ranks.straggler}),
    imbalance.length > 0 && el('details', null, el('summary', null, 'Each kernel on its slowest rank, per step'),
      table('Imbalance', declaredColumns(data, 'imbalance'), imbalance)),
    lateLayers.length > 0 && el('details', null, el('summary', null, 'The latest rank in each layer with experts, per step'),
      table('Late ranks by layer', declaredColumns(data, 'late_layers'), lateLayers)),
    sites.length > 0 && table('Straggler sites', declaredColumns(data, 'straggler_sites'), sites),
  ];
}
