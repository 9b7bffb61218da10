// Reads the flat lists that src/report/html/detail_json.cc writes.

const DEEPEST_LANE = 28;

function readOrigin(detail, row) {
  const [name, label, operator, module, location, stack, category, attribution, inGraph, shapesApply] =
    detail.origins.slice(row * 10, row * 10 + 10);
  const {names, terms} = detail;
  return {name: names[name], label: names[label], operator: names[operator], module: names[module],
          location: names[location], stack, category: terms[category], attribution: terms[attribution], inGraph, shapesApply};
}

// Innermost first.
function readStack(detail, row) {
  const frames = [];
  while (row >= 0) {
    const [parent, name, role, dims, types] = detail.stacks.slice(row * 5, row * 5 + 5);
    frames.push({name: detail.names[name], role: detail.terms[role], dims: detail.names[dims], types: detail.names[types]});
    row = parent;
  }
  return frames;
}

function readBars(detail, lane) {
  const flat = lane.bars;
  const bars = [];
  detail.readOrigins ??= [];
  for (let i = 0, start = 0; i < flat.length; i += lane.kind === 'stream' ? 6 : 3) {
    start += flat[i];
    const [end, what] = [start + flat[i + 1], flat[i + 2]];
    if (lane.kind === 'stream') {
      const origin = (detail.readOrigins[what] ??= readOrigin(detail, what));
      const count = flat[i + 3];
      bars.push({start, end, name: count > 1 ? `${count} kernels` : origin.label, fill: origin.category, origin, count,
                 queued: flat[i + 4], faint: !flat[i + 5]});
    } else if (lane.kind === 'idle') {
      bars.push({start, end, name: fillTitle(detail.terms[what]), fill: detail.terms[what]});
    } else {
      bars.push({start, end, name: detail.names[what]});
    }
  }
  return bars;
}

// Rows of bars that do not overlap. A host span goes under its caller; a kernel into the first row that is free.
function packRows(bars, nested) {
  const rows = [];
  const open = [];
  for (const bar of bars) {
    let depth = 0;
    if (nested) {
      while (open.length > 0 && open.at(-1).end <= bar.start) open.pop();
      depth = open.length;
      open.push(bar);
    }
    while (depth < DEEPEST_LANE && rows[depth]?.at(-1).end > bar.start) ++depth;
    if (depth < DEEPEST_LANE || !nested) (rows[Math.min(depth, DEEPEST_LANE - 1)] ??= []).push(bar);
  }
  return rows;
}

function readLanes(detail, track) {
  return (track.readLanes ??= track.lanes.map((lane) => {
    let bars = readBars(detail, lane);
    if (lane.kind === 'python') {
      // The frames that are open throughout say nothing about this step, but for the innermost.
      const outer = bars.findIndex((bar) => bar.start > track.from || bar.end < track.to);
      bars = bars.slice(Math.max(0, (outer < 0 ? bars.length : outer) - 1));
    }
    return {kind: lane.kind, title: detail.names[lane.title], rows: packRows(bars, lane.kind !== 'stream')};
  }));
}

function readFlame(detail, flat) {
  const root = {name: 'All GPU time', total: 0, children: []};
  const nodes = [];
  for (let i = 0; i < flat.length; i += 4) {
    const parent = nodes[flat[i]] ?? root;
    const node = {name: detail.names[flat[i + 1]], category: detail.terms[flat[i + 2]], total: flat[i + 3], parent, children: []};
    nodes.push(node);
    parent.children.push(node);
  }
  root.total = sum(root.children.map((node) => node.total));
  for (const node of [root, ...nodes]) node.children.sort((a, b) => b.total - a.total);
  return root;
}
