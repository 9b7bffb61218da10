// The flame graph of GPU time, with callers on top.

const FLAME_ROW = 21;
const NARROWEST_FRAME = 0.002;  // Of the graph's width.
const CROWDED_FLAME = 500;  // So many frames are slow to lay out, so that waits until they are in view.

function flameGraph(root) {
  const graph = el('div', {class: 'flame', role: 'group', 'aria-label': 'Flame graph. Arrow keys move, Enter zooms.'});
  const found = el('span', {class: 'note', 'aria-live': 'polite'});
  let [zoomed, query, frames] = [root, '', new Map()];
  const matches = (node) => query && node.name.toLowerCase().includes(query);
  const matching = (node) => (matches(node) ? node.total : sum(node.children.map(matching)));

  function add(node, depth, left, width, above) {
    const zoom = () => {
      zoomed = node;
      draw();
      frames.get(node).focus({preventScroll: true});
    };
    const kind = node.category ? `${words(node.category)} kernel` : null;
    const dimmed = above || (query && !matches(node));
    frames.set(node, button(width < 0.02 ? '' : width < 0.3 ? node.name.replace(/^[^ <(]*\//, '') : node.name, zoom, {
      tabindex: node === zoomed ? 0 : -1, class: `${node.category ? 'kernel' : 'frame'}${dimmed ? ' dimmed' : ''}`,
      style: {top: `${depth * FLAME_ROW}px`, left: `${left * 100}%`, width: `${width * 100}%`,
              background: node.category ? fillOf(node.category).colour : ''},
      onkeydown: (event) => move(event, node),
      ...tipped([node.name, `${duration(node.total)}, ${percent(node.total / root.total)}`, kind])}));
    let deepest = depth;
    for (const child of above ? [] : node.children) {
      const own = child.total / zoomed.total;
      if (own >= NARROWEST_FRAME) deepest = Math.max(deepest, add(child, depth + 1, left, own));
      left += own;
    }
    return deepest;
  }

  function move(event, node) {
    if (!event.key.startsWith('Arrow')) return;
    event.preventDefault();
    const siblings = node.parent?.children ?? [];
    const next = {ArrowUp: node.parent, ArrowDown: node.children.find((child) => frames.has(child)),
                  ArrowLeft: siblings[siblings.indexOf(node) - 1], ArrowRight: siblings[siblings.indexOf(node) + 1]};
    frames.get(next[event.key])?.focus();
  }

  function draw() {
    frames = new Map();
    const callers = [];
    for (let node = zoomed.parent; node; node = node.parent) callers.unshift(node);
    callers.forEach((node, depth) => add(node, depth, 0, 1, true));
    graph.style.height = `${(add(zoomed, callers.length, 0, 1) + 1) * FLAME_ROW}px`;
    graph.classList.toggle('crowded', frames.size > CROWDED_FLAME);
    refill(graph, [...frames.values()]);
    refill(found, query ? `${percent(matching(root) / root.total)} of the time is in matching frames.`
                        : `${duration(root.total)} in all. Click a frame to zoom in, or the top frame to zoom out.`);
  }

  draw();
  return [toolbar(searchBox('Search frames', (text) => ((query = text), draw())), found), graph];
}

function flameSection({data, scope}) {
  const flame = data.detail.flames.find(({trace, stage}) => trace === scope.trace && stage === scope.stage.stage);
  if (!flame?.module.length) return absent('There are no GPU events in this stage.');
  const roots = {module: readFlame(data.detail, flame.module), stack: readFlame(data.detail, flame.stack)};
  const known = (root) => root.children.some((node) => !node.name.startsWith('(no '));
  const options = [['module', 'By module'], ['stack', 'By Python stack']];
  if (!known(roots.module) && known(roots.stack)) options.reverse();
  return switchable('Group', options, (by) => [
    !known(roots[by]) && absent(`No ${by === 'module' ? 'module' : 'Python stack'} is known for these kernels. Capture a ` +
                                'trace with Python stacks. For a replayed graph, also pass a trace with graphs off as --mapping-input.'),
    flameGraph(roots[by])]);
}
