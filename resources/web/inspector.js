// What the timeline says of the selected bar.

const ATTRIBUTIONS = {launch: 'its own launch', position: 'its position in a captured graph', alignment: 'alignment with a mapping trace',
                      name: 'its name alone, in a mapping trace'};
const CAUSE_MEANINGS = {
  host: 'No stream was busy, and the host had not yet made the next launch.',
  sync: 'No stream was busy. The host had been waiting for the device, so nothing was queued.',
  launch: 'The next kernel had been launched, but had not started yet.',
  unrecorded: 'The GPU was doing work that the trace did not record: queued kernels had to wait, or launches have no kernels. This does not count as idle time.',
};

function inspectKernel(detail, bar) {
  const {origin} = bar;
  if (bar.count > 1) {
    return [facts([['Longest', code(origin.label)], ['Category', keyed(origin.category)]]),
            note('Short kernels were merged to keep this page small. To see each one, use stepscope export --to perfetto.')];
  }
  const stack = readStack(detail, origin.stack);
  const shapes = origin.shapesApply ? stack.find((frame) => frame.dims) : null;
  const frames = stack.filter((frame) => frame.role !== 'hidden');
  const unknown = origin.inGraph
    ? 'Its source is not known, because it ran in a replayed graph. Pass a trace with graphs off as --mapping-input.'
    : 'Its source is not known: the trace has no Python stack for its launch.';
  return [
    facts([['Category', keyed(origin.category)],
           ['Launched', bar.queued > 0 ? `${duration(bar.queued)} earlier${origin.inGraph ? ', in a graph' : ''}` : null],
           ['Site', code(origin.location)], ['Module', code(origin.module)], ['Operator', code(origin.operator)],
           ['Shapes', code(shapes?.dims)], ['Types', code(shapes?.types)], ['Known from', ATTRIBUTIONS[origin.attribution]]]),
    !origin.location && !origin.module && note(unknown),
    bar.faint && note('It is not part of this step.'),
    frames.length > 0 && el('details', {open: true}, el('summary', null, 'Stack, innermost first'),
      el('ol', {class: 'stack'}, frames.map((frame) => el('li', {class: frame.role}, frame.name)))),
    origin.name !== origin.label && el('details', null, el('summary', null, 'Full name'), code(origin.name)),
  ];
}

// The host's spans at the middle of a gap, innermost first.
function hostDuring(detail, track, bar) {
  const middle = (bar.start + bar.end) / 2;
  return readLanes(detail, track).filter((lane) => lane.kind !== 'stream' && lane.kind !== 'idle')
    .flatMap((lane) => lane.rows.map((bars) => bars[barAfter(bars, middle)]))
    .filter((span) => span?.start <= middle).sort((a, b) => a.end - a.start - (b.end - b.start));
}

function inspect(detail, {row, bar}) {
  const {lane, band} = row;
  const onHost = lane.kind !== 'stream' && lane.kind !== 'idle';
  const place = lane.kind === 'stream' ? `, stream ${lane.title}` : onHost ? `, thread ${lane.title}` : '';
  const spans = bar.fill === 'host' || bar.fill === 'sync' ? hostDuring(detail, band.track, bar) : [];
  return [
    el('h4', null, lane.kind === 'idle' ? `Gap: ${bar.name}` : bar.name),
    facts([['Duration', duration(bar.end - bar.start)], ['Start', duration(bar.start)], ['Where', `rank ${band.rank}${place}`]]),
    lane.kind === 'stream' && inspectKernel(detail, bar),
    lane.kind === 'idle' && note(CAUSE_MEANINGS[bar.fill]),
    spans.length > 0 && el('details', {open: true}, el('summary', null, 'What the host ran in the middle of the gap, innermost first'),
      el('ol', {class: 'stack'}, spans.map((span) => el('li', null, span.name)))),
  ];
}

function timelineHelp() {
  return [el('h4', null, 'Click a kernel for its source'),
          facts([...canvasViewKeys(), ['Select', keyCaps('←', '→', '↑', '↓')]]),
          note('The step has a tinted background. Faint kernels belong to other steps, and grey areas are not included in this page.')];
}
