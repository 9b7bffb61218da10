// Triage's three tables. Each section takes {data, scope, triage, explain, finding}: `scope.stage` is the chosen
// stage's tables, and `finding` the one whose link was followed, if any.

const NO_GPU_EVENTS = 'There are no GPU events in this trace. Capture with the GPU activity on.';
const isEvidence = (finding, kernel) => finding?.kernels.includes(kernel);

function kernelSection({data, scope: {stage}, finding}) {
  if (stage.operators.length > 0) {
    return [absent(NO_GPU_EVENTS, ' The table shows the host’s time instead.'),
            table('Operators', declaredColumns(data, 'operators'), stage.operators, {minor: underMinShare(data), leftOut: stage.operators_left_out})];
  }
  if (stage.kernels.length === 0) return absent(NO_GPU_EVENTS);
  const andMore = (text, row) => [breakable(text), row.sites.length > 1 && el('span', {class: 'muted'}, ` +${row.sites.length - 1}`)];
  const details = (row) => [
    el('p', null, code(row.name)),
    row.roles.length > 1 && table('Roles', declaredColumns(data, 'roles'), row.roles, {minor: () => false}),
    row.sites.length === 0 ? note('Its Python site is not known.') : table('Sites', declaredColumns(data, 'sites'), row.sites)];
  return [
    note(`${duration(stage.own_ns)} of GPU time${stage.steps > 0 ? ` in ${counted(stage.steps, 'step')}` : ''}. Open a row for its full name and all its sites.`),
    shareBar(Object.entries(stage.categories).sort((a, b) => b[1] - a[1])),
    table('Kernels', declaredColumns(data, 'kernels', {site: andMore}), stage.kernels, {
      details, minor: underMinShare(data), marked: (row) => isEvidence(finding, row.name), leftOut: stage.kernels_left_out,
      alsoSearch: (row) => [row.name, row.operator, ...row.sites.flatMap((own) => [own.location, own.module])].join(' ')}),
  ];
}

function overlapSection({data, scope: {stage}, finding}) {
  if (stage.kernels.length === 0) return absent(NO_GPU_EVENTS);
  if (stage.overlap.length === 0) return absent('No kernel in this stage overlaps with another, and none is known to be able to.');
  return [
    note('“Alone” is the time in which a kernel has the GPU to itself. “Hidden” is the time in which another stream runs too.'),
    table('Overlap', declaredColumns(data, 'overlap'), stage.overlap, {
      minor: underMinShare(data), alsoSearch: (row) => row.kernel,
      marked: (row) => finding?.kind === 'communication' && isEvidence(finding, row.kernel), leftOut: stage.overlap_left_out}),
  ];
}

function fusionSection({data, scope: {stage}, finding}) {
  if (stage.kernels.length === 0) return absent(NO_GPU_EVENTS);
  if (stage.outside_steps) return absent('These kernels belong to no step, and fusion is analysed only within steps.');
  if (stage.fusion.length === 0) return absent('This stage has no known fusion pattern and no repeating chain of small kernels.');
  const marked = (row) => finding?.kind === 'fusion' && row.state === 'split' &&
    (row.family ? finding.rows.includes(row.family) : row.kernels.every((name) => isEvidence(finding, name)));
  return [
    note('A split chain could be fused into one kernel. A fused chain already is. Times are totals over the stage.'),
    table('Fusion', declaredColumns(data, 'fusion'), stage.fusion, {
      marked, minor: underMinShare(data), leftOut: stage.fusion_left_out,
      details: (row) => facts([['Site', code(row.location)], ['Kernels', row.kernels.map((name) => el('div', null, code(name)))],
                               ['What to do', row.fused_form ? null : row.action]]),
      alsoSearch: (row) => [row.location, ...row.labels, ...row.kernels].join(' ')}),
  ];
}
