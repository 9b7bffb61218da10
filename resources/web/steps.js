// Steps, idle time and named ranges.

function describeStep(step) {
  const load = [step.batch != null && `batch ${step.batch}`, step.tokens != null && counted(step.tokens, 'token'),
                step.outlier_ratio && `${step.outlier_ratio.toFixed(1)} times the median`];
  return [`Step ${step.index}: ${duration(step.period_ns)}`, ...load.filter(Boolean)].join(', ');
}

function stepsSection({data, scope, explain}) {
  if (scope.stage.outside_steps) return absent('These kernels belong to no step, such as those queued before recording began.');
  const summary = explain.stages.find(({stage}) => stage === scope.stage.stage);
  const steps = explain.steps.filter(({stage}) => stage === scope.stage.stage);
  if (!summary) return absent('Not known: no steps were found in this trace.');
  const categories = data.detail.categories.filter((name) => steps.some((step) => step.categories[name] > 0));
  const idle = (step, cause) => step.idle[`${cause}_ns`] + step.idle_before[`${cause}_ns`];
  const causes = CAUSES.filter((cause) => steps.some((step) => idle(step, cause) > 0));
  const tile = ({key, title, value, show = String}) => [key === 'outlier_count' ? `${title} ▲` : title, value(summary) == null ? null : show(value(summary))];
  return [
    facts(declaredColumns(data, 'stages').map(tile), 'tiles'),
    el('div', {class: 'pair'},
       categories.length > 0 && stackedColumns('GPU time by category', steps, categories, (step, name) => step.categories[name] ?? 0, describeStep),
       causes.length > 0 && stackedColumns('Gaps in and before the step, by cause', steps, causes, idle, describeStep)),
    explain.steps_left_out > 0 && note(`The last ${counted(explain.steps_left_out, 'step')} of the trace did not fit in this page. The figures above include them.`),
    steps.length > 0 && el('details', null, el('summary', null, 'Each step'),
      table('Steps', declaredColumns(data, 'steps', {outlier_ratio: (ratio) => `▲ ${ratio.toFixed(1)}×`}), steps)),
  ];
}

function idleSection({data, scope, explain, finding}) {
  if (explain.gpu.events === 0) return absent(NO_GPU_EVENTS);
  const idle = !scope.stage.outside_steps && explain.idle.stages.find(({stage}) => stage === scope.stage.stage);
  if (!idle) return absent('These kernels belong to no step, and idle time is measured only within steps.');
  const waiting = idle.host_ns + idle.sync_ns + idle.launch_ns;
  const marked = (site) => finding?.rows.includes(site.location);
  const tables = [['Idle sites', 'host_sites', 'host'], ['Synchronisations', 'waits', 'sync']]
    .map(([label, name, cause]) => [label, declaredColumns(data, name), idle.sites.filter((site) => site.cause === cause)])
    .filter(([, , sites]) => sites.length > 0);
  return [
    note(`Over ${scope.stage.steps > 0 ? counted(scope.stage.steps, 'step') : 'the recording'}, the GPU is idle for ${duration(waiting)} and busy for ${duration(scope.stage.busy_ns)}. `,
         idle.unrecorded_ns > 0 && `Another ${duration(idle.unrecorded_ns)} is GPU work that the trace did not record. `,
         explain.idle.inflated_by_stacks && idle.host_ns > 0 && 'Recording stacks slows the host, so these gaps are an upper bound.'),
    waiting > 0 && shareBar(CAUSES.slice(0, 3).map((cause) => [cause, idle[`${cause}_ns`]])),
    idle.sites.length === 0 ? absent('No gap could be traced to the host’s code.') : tables.map((own, i) =>
      table(...own, {marked, minor: underMinShare(data), leftOut: i === 0 && idle.sites_left_out})),
  ];
}

function rangesSection({data, scope, explain, finding}) {
  if (explain.ranges.length === 0) return absent('The trace has no named ranges. They come from torch.profiler.record_function, with the CPU activity on.');
  const own = !scope.stage.outside_steps && explain.stage_ranges.find(({stage}) => stage === scope.stage.stage);
  if (!own?.ranges?.length) return absent('This stage has no named ranges.');
  return [
    table('Ranges', declaredColumns(data, 'ranges'), own.ranges,
          {marked: (row) => finding?.kind === 'range' && finding.rows.includes(row.name), leftOut: own.ranges_left_out}),
    explain.range_advice.map((text) => note(text)),
  ];
}
