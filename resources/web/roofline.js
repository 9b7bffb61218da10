// Achieved rates against the GPU's peaks.

const ROOFLINE_KINDS = [['gemm', 'GEMM'], ['attention', 'Attention'], ['moe', 'Experts']];
const MOST_ROOFLINE_POINTS = 300;

function rooflinePlot(entries, gpu) {
  const roofs = Object.entries(gpu?.tflops ?? {}).filter(([type]) => entries.some((entry) => entry.data_type?.startsWith(type)));
  const peaks = distinct(roofs.map(([, rate]) => rate));
  const decades = (values) => ({log: true, low: 10 ** Math.floor(Math.log10(smallest(values) / 1.3)),
                                high: largest(values) * 2.5});
  const xAxis = decades([...entries.map((entry) => entry.flops_per_byte), ...peaks.map((rate) => rate / gpu.tb_per_s)]);
  const yAxis = decades([...entries.map((entry) => entry.tflops), ...peaks]);
  const {node, x, y} = plot('Roofline', CHART_WIDTH, 360, {...xAxis, title: 'FLOP per byte moved'}, {...yAxis, title: 'TFLOP/s'});
  for (const rate of peaks) {
    const [from, ridge] = [Math.max(xAxis.low, yAxis.low / gpu.tb_per_s), rate / gpu.tb_per_s];
    const types = roofs.filter(([, own]) => own === rate).map(([type]) => type).join(', ');
    fill(node, null, [
      svg('path', {class: 'roof', d: `M${x(from)} ${y(from * gpu.tb_per_s)}L${x(ridge)} ${y(rate)}H${x(xAxis.high)}`}),
      svg('text', {x: x(xAxis.high), y: y(rate) - 6, 'text-anchor': 'end'}, `${types}: ${figure(rate)} TFLOP/s`)]);
  }
  const most = largest(entries.map((entry) => entry.total_ns));
  const shapeOf = (entry) => Math.max(0, ROOFLINE_KINDS.findIndex(([kind]) => kind === entry.kind));
  entries.forEach((entry, i) => {
    const lines = [`${moduleTail(entry.module) ?? entry.operator}, ${entry.shape}`, `${figure(entry.tflops)} TFLOP/s, ${figure(entry.tb_per_s)} TB/s`,
                   entry.bound && `${percent(entry.share_of_roof)} of the ${entry.bound} roof`, `${duration(entry.step_ns)} a step`];
    node.append(marker(shapeOf(entry), x(entry.flops_per_byte), y(entry.tflops), 4 + 8 * Math.sqrt(entry.total_ns / most),
                       {tabindex: i < 12 ? 0 : null, role: 'img', ...tipped(lines)}));
  });
  return el('figure', null, node, legend(
    distinct(entries.map(shapeOf)).map((shape) => markerKey(shape, ROOFLINE_KINDS[shape][1])),
    el('span', {class: 'muted'}, 'Larger marks take more time. ', peaks.length > 0 && `The sloped line is the ${gpu.name}’s memory bandwidth, ${gpu.tb_per_s} TB/s.`)));
}

function rooflineSection({data, scope, explain, finding}) {
  const entries = explain.roofline.filter(({stage}) => stage === scope.stage.stage && !scope.stage.outside_steps);
  const {gpu, notes} = explain.roofline_notes;
  const roles = rolesOnRoofline(floorOf(explain, scope));
  if (entries.length === 0 && roles.length > 0) {
    return [rooflinePlot(roles, gpu), note('No call has recorded shapes, so each point is a role whose work is computed from the model’s config. MoE experts are left out.')];
  }
  if (entries.length === 0) {
    return absent(notes.length > 0 ? notes.join(' ') : 'Not known: no GEMM, attention or expert call of this stage has recorded shapes.');
  }
  const placed = entries.filter((entry) => entry.tflops > 0 && entry.flops_per_byte > 0).slice(0, MOST_ROOFLINE_POINTS);
  return [
    placed.length > 0 ? rooflinePlot(placed, gpu) : absent('There is no plot, because no call has both its FLOP and its bytes known.'),
    table('Roofline', declaredColumns(data, 'roofline'), entries, {
      minor: underMinShare(data), leftOut: explain.roofline_left_out, alsoSearch: (row) => `${row.module} ${row.kernel}`,
      marked: (row) => finding?.kind === 'roofline' && finding.rows.includes(row.shape),
      details: (row) => facts([['Kernel', code(row.kernel)], ['Operator', code(row.operator)], ['Module', code(row.module)]])}),
    notes.map((text) => note(text)),
  ];
}
