// The page of diff: before and after, per step.

const VERDICTS = {slower: '▲ slower', faster: '▼ faster'};
const verdictTag = (verdict) => el('span', {class: `verdict ${verdict}`}, VERDICTS[verdict] ?? words(verdict));

function changeTable(data, label, name, rows, options = {}) {
  const most = largest(rows.flatMap((row) => [row.before_ns, row.after_ns])) || 1;
  const bar = (y, name, time) => svg('rect', {y, height: 7, width: (140 * Math.max(time, 0)) / most, fill: svgFill(name)});
  const bars = (_, row) => svg('svg', {width: 140, height: 16, 'aria-hidden': 'true'}, bar(0, 'before', row.before_ns), bar(9, 'after', row.after_ns));
  const columns = declaredColumns(data, name);
  columns.splice(columns.findIndex(({key}) => key === 'before_ns'), 0, numberColumn('Before, after', (row) => Math.max(row.before_ns, row.after_ns), bars));
  return table(label, columns, rows, options);
}

// Every step of the commonest load on both sides, so that the change can be seen against the spread.
function spanPlot(load) {
  const sides = [load.before_periods_ns, load.after_periods_ns].map((spans) => spans.slice(0, 1000));
  const count = largest(sides.map((spans) => spans.length));
  const {node, x, y} = plot('Each step’s period', CHART_WIDTH, 220,
    {title: `Steps in order (${load.load || 'all steps'})`, low: 0.5, high: count + 0.5,
     ticks: roundTicks(1, count, 10).ticks.filter(Number.isInteger)},
    {title: 'Period', low: 0, high: largest(sides.flat()) * 1.1 || 1, format: duration});
  const colours = ['before', 'after'].map((name) => ({style: {color: fillOf(name).colour}}));
  sides.forEach((spans, side) => spans.forEach((span, i) =>
    node.append(marker(side, x(i + 1), y(span), count > 100 ? 2.5 : 5, {...tipped([side ? 'After' : 'Before', duration(span)]), ...colours[side]}))));
  return el('figure', null, node, legend(markerKey(0, 'before', colours[0]), markerKey(1, 'after', colours[1])));
}

function stageChange(data, stage) {
  // A load that only one run has shows its time there, and no change.
  const alone = (load) => ({load: load.load, steps: load.steps, before_ns: load.before_period_ns, after_ns: load.after_period_ns, judged: load.verdict});
  const loads = changeTable(data, 'Loads', 'load_changes', stage.loads.map((load) => (load.verdict === 'not_compared' ? alone(load) : load)));
  if (!stage.step) return [absent(stage.summary), stage.loads.length > 0 && loads];
  const [commonest] = stage.loads.filter((load) => load.verdict !== 'not_compared').sort((a, b) => b.after_spans_ns.length - a.after_spans_ns.length);
  return [
    note(`Per step, from ${counted(stage.before_steps, 'step')} before and ${stage.after_steps} after, with a similar batch size and token count.`),
    legend(keyed('before'), keyed('after')),
    changeTable(data, 'Times', 'time_changes', stage.times ?? []),
    commonest?.after_spans_ns.length > 1 && spanPlot(commonest),
    stage.categories.length > 0 && [heading('Categories'), changeTable(data, 'Categories', 'category_changes', stage.categories)],
    stage.roles.length > 0 && [heading('Roles'), changeTable(data, 'Roles', 'role_changes', stage.roles)],
    heading('Kernels'),
    stage.kernels.length === 0 ? absent('No kernel is above --min-share.') : changeTable(
      data, 'Kernels', 'kernel_changes', stage.kernels,
      {leftOut: stage.kernels_left_out, alsoSearch: (row) => `${row.name} ${row.category} ${row.module ?? ''}`,
       details: (row) => facts([['Name', code(row.name)], ['Category', keyed(row.category)], ['Module', code(row.module)], ['Operator', code(row.operator)],
                                ['Replaces', code(row.replaces.map((old) => old.label).join(', '))]])}),
    stage.operators.length > 0 && el('details', null, el('summary', null, 'By module and operator'),
      changeTable(data, 'Operators', 'operator_changes', stage.operators)),
    stage.loads.length > 1 && el('details', null, el('summary', null, 'By load'), loads),
  ];
}

function diffPage(data) {
  if (data.servers) return serverDiffPage(data);
  const side = (run) => [code(run.path), el('div', {class: 'note'}, [
    data.engine_names[run.engine] ?? run.engine, run.device, run.runs > 1 && counted(run.runs, 'run'), run.ranks > 1 && `rank ${run.rank} of ${run.ranks}`, run.synthetic && 'synthetic'].filter(Boolean).join(', '))];
  const card = (stage, i) => el('li', null,
    el('div', {class: 'saving'}, el('b', null, signed(percent)(stage.change)), verdictTag(stage.verdict)),
    el('div', null, el('h3', null, stageTitle(stage.stage)), el('p', null, stage.summary)),
    el('div', {class: 'links'}, link(`stage-${i}`, 'Before and after')));
  const settings = data.server_args;
  return {
    title: `${fileName(data.before.path)} → ${fileName(data.after.path)}`,
    head: facts([['Before', side(data.before)], ['After', side(data.after)]], 'tiles'),
    sections: [
      section('findings', 'What changed',
        gateLine(data.gate),
        data.stages.length === 0 ? absent('The runs have no steps to compare.') : el('ol', {class: 'findings'}, data.stages.map(card)),
        data.caveats.map((text) => note('Note: ', text))),
      ...data.stages.map((stage, i) => section(`stage-${i}`, stageTitle(stage.stage), stageChange(data, stage))),
      section('ranks', 'Ranks', data.ranks.length === 0 ? absent('The runs do not have several ranks in common.') : changeTable(data, 'Ranks', 'rank_changes', data.ranks)),
      section('arguments', 'Server arguments',
        !settings ? absent('Not known: both runs need a server_args.json.') : settings.length === 0 ? absent('No differences.')
          : table('Arguments', declaredColumns(data, 'arguments'), settings)),
    ],
  };
}
