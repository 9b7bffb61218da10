// The layers of one stage, on every rank whose tables are in the page.

function layersSection({data, scope, explain}) {
  const layersOf = (trace) => trace?.layers.stages.find(({stage}) => stage === scope.stage.stage);
  const own = scope.stage.outside_steps ? null : layersOf(explain);
  if (!own) return absent('Not known. ', explain.layers.reason ?? 'No repeating layer was found in this stage.');
  const ranks = data.traces.filter((trace) => layersOf(trace.explain));
  const map = (field) => heatMap('Time of each layer', ranks.map((trace) => {
    const stage = layersOf(trace.explain);
    const outliers = new Map(stage.outliers.map((outlier) => [outlier.layer, outlier]));
    const cell = (layer, index) => {
      const slow = outliers.get(index);
      return {value: layer[field], marked: Boolean(slow), lines: [stage.kinds[layer.kind]?.name, slow && `${slow.ratio.toFixed(2)} times the median of its kind`]};
    };
    return {title: `Rank ${trace.rank}`, cells: stage.layers.map(cell)};
  }), 'Layer', String);
  const oneLayer = (kind) => el('details', null,
    el('summary', null, `One ${kind.name} layer: ${duration(kind.time_ns)}, ${counted(kind.layers.length, 'such layer')}`),
    table('Layer kernels', declaredColumns(data, 'layer_kernels'), kind.kernels, {minor: () => false}));
  const communicates = own.layers.some((layer) => layer.compute_ns !== layer.time_ns);
  return [
    note(`${counted(own.count, 'layer')} take ${duration(own.pass_ns)}, as the median of ${own.passes === 1 ? '1 pass' : `${own.passes} passes`}. `,
         own.outliers.length === 0 ? 'No layer is slower than others of its kind. ' : '▲ marks a layer that is slower than others of its kind. ', explain.layers.reason),
    communicates ? switchable('Measure', [['compute_ns', 'Without communication'], ['time_ns', 'All kernels']], map) : map('time_ns'),
    table('Layer kinds', declaredColumns(data, 'layer_kinds'), own.kinds),
    own.outliers.length > 0 && table('Slow layers', declaredColumns(data, 'slow_layers'), own.outliers),
    own.kinds.map(oneLayer),
  ];
}
