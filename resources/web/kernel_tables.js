// Triage's three tables. Each section takes {data, scope, triage, explain, finding}: `scope.stage` is the chosen
// stage's tables, and `finding` the one whose link was followed, if any.

const NO_GPU_EVENTS = 'There are no GPU events in this trace. Capture with the GPU activity on.';
const isEvidence = (finding, kernel) => finding?.kernels.includes(kernel);

function kernelSection({data, scope: {stage}, finding}) {
  if (stage.operators.length > 0) {
    return [absent(NO_GPU_EVENTS, ' This is the host’s time instead.'),
            table('Operators', [nameColumn('Name', 'name'), timeColumn('Self', 'self_ns'), shareColumn('Share', 'share'),
                                timeColumn('Total', 'total_ns'), numberColumn('Calls', 'calls')],
                  stage.operators, {minor: (row) => row.share < data.min_share, leftOut: stage.operators_left_out})];
  }
  if (stage.kernels.length === 0) return absent(NO_GPU_EVENTS);
  const site = (row) => row.sites[0]?.location && row.sites[0].location.split('/').slice(-2).join('/');
  const andMore = (text, row) => [breakable(text), row.sites.length > 1 && el('span', {class: 'muted'}, ` +${row.sites.length - 1}`)];
  const details = (row) => [
    el('p', null, code(row.name)),
    row.sites.length === 0 ? note('Its source is not known.') : table('Sites', [
      nameColumn('Site', 'location'), nameColumn('Module', 'module'), nameColumn('Operator', 'operator'),
      timeColumn('Time', 'total_ns'), shareColumn('Share', 'share'), numberColumn('Launches', 'launches')], row.sites)];
  return [
    note(`${duration(stage.total_ns)} of GPU time${stage.steps > 0 ? ` in ${counted(stage.steps, 'step')}` : ''}. Open a row for its full name and all its sites.`),
    shareBar(Object.entries(stage.categories).sort((a, b) => b[1] - a[1])),
    table('Kernels', [
      nameColumn('Kernel', 'label'), categoryColumn(), timeColumn('Time', 'total_ns'), shareColumn('Share', 'share'),
      numberColumn('Launches', 'launches'), timeColumn('Mean', (row) => row.total_ns / row.launches),
      nameColumn('Module', (row) => moduleTail(row.sites[0]?.module)),
      {...nameColumn('Largest site', (row) => site(row) ?? row.operator), show: andMore},
    ], stage.kernels, {
      details, minor: (row) => row.share < data.min_share, marked: (row) => isEvidence(finding, row.name), leftOut: stage.kernels_left_out,
      alsoSearch: (row) => [row.name, row.operator, ...row.sites.flatMap((own) => [own.location, own.module])].join(' ')}),
  ];
}

function overlapSection({data, scope: {stage}, finding}) {
  if (stage.kernels.length === 0) return absent(NO_GPU_EVENTS);
  if (stage.overlap.length === 0) return absent('No kernel in this stage runs beside another or is known to be able to.');
  return [
    note('Exclusive time is when a kernel has the GPU to itself; hidden time is when another stream runs too.'),
    table('Overlap', [
      nameColumn('Kernel', 'label'), textColumn('Verdict', 'verdict'), timeColumn('Exclusive', 'exclusive_ns'),
      timeColumn('Hidden', 'hidden_ns'), textColumn('Dependency risk', 'dependency_risk'), nameColumn('Beside', 'beside'),
      proseColumn('What to do', 'action'),
    ], stage.overlap, {
      minor: (row) => row.exclusive_ns + row.hidden_ns < data.min_share * stage.total_ns, alsoSearch: (row) => row.kernel,
      marked: (row) => finding?.kind === 'communication' && isEvidence(finding, row.kernel), leftOut: stage.overlap_left_out}),
  ];
}

function fusionSection({data, scope: {stage}, finding}) {
  if (stage.kernels.length === 0) return absent(NO_GPU_EVENTS);
  if (stage.outside_steps) return absent('Chains are sought only within steps.');
  if (stage.fusion.length === 0) return absent('No known family, and no repeating chain of small kernels, occurs in this stage.');
  const marked = (row) => finding?.kind === 'fusion' && row.state === 'split' &&
    (row.family ? finding.title.includes(row.title) : row.kernels.every((name) => isEvidence(finding, name)));
  return [
    note('A split chain could be one kernel; a fused one already is. Times are totals over the stage.'),
    table('Fusion', [
      textColumn('Pattern', 'title'), textColumn('State', 'state'), nameColumn('Kernels', (row) => row.labels.join(' → ')),
      numberColumn('Runs', 'occurrences'), timeColumn('Time', 'total_ns'), timeColumn('Saving', (row) => row.saving_ns || null),
      proseColumn('What to do', 'action'),
    ], stage.fusion, {
      marked, minor: (row) => row.total_ns < data.min_share * stage.total_ns, leftOut: stage.fusion_left_out,
      details: (row) => facts([['Site', code(row.location)], ['Kernels', row.kernels.map((name) => el('div', null, code(name)))]]),
      alsoSearch: (row) => [row.location, ...row.kernels].join(' ')}),
  ];
}
