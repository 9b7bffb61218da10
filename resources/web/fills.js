// The fills of kernel categories, idle causes and the parts of a request. Those of like hue or lightness differ in
// texture, so that colour is never the only sign. All serve both themes.

// Paths in a tile of 8 by 8.
const TEXTURES = {
  rising: 'M-2 2L2 -2M0 8L8 0M6 10L10 6',
  falling: 'M-2 6L2 10M0 0L8 8M6 -2L10 2',
  crossed: 'M0 8L8 0M0 0L8 8',
  level: 'M0 2H8M0 6H8',
  upright: 'M2 0V8M6 0V8',
  grid: 'M0 4H8M4 0V8',
  dots: 'M1 2H3M5 6H7',
};

const FILLS = new Map(Object.entries({
  gemm: {colour: '#77aadd'},
  attention: {colour: '#ee8866', texture: 'falling'},
  linear_attention: {colour: '#f4b49c', texture: 'upright'},
  moe: {colour: '#44bb99', texture: 'level'},
  communication: {colour: '#c5a3e6', texture: 'rising'},
  norm: {colour: '#eedd88'},
  rope: {colour: '#d9b44a', texture: 'dots'},
  kv_cache: {colour: '#ffaabb', texture: 'level'},
  activation: {colour: '#bbcc33', texture: 'upright'},
  quantize: {colour: '#99ddff', texture: 'falling'},
  sampling: {colour: '#ffaabb', texture: 'crossed'},
  memory: {colour: '#99ddff', texture: 'grid'},
  elementwise: {colour: '#a8dcc5', texture: 'dots'},
  graph: {colour: '#7f9cb8', texture: 'grid', title: 'graphs, not expanded'},
  other: {colour: '#b4b9c0', texture: 'crossed'},
  transfer: {colour: '#c5a3e6', texture: 'rising'},
  wait: {colour: '#8f62c4', ink: '#fff', texture: 'dots'},
  host: {colour: '#c8401e', ink: '#fff'},
  sync: {colour: '#5b3fa8', ink: '#fff', texture: 'rising'},
  launch: {colour: '#a3abb5'},
  unrecorded: {colour: '#e3d9c0', texture: 'crossed', title: 'missing from the file'},
  floor: {colour: '#2f6db3', ink: '#fff'},
  routing: {colour: '#8fb8e3', texture: 'level', title: 'more experts, if routing is even'},
  gap: {colour: '#ee8866', texture: 'falling', title: 'above the floor'},
  before: {colour: '#8d96a3', texture: 'rising'},
  after: {colour: '#4c8fd6'},
  request_client: {colour: '#8d96a3', texture: 'dots', title: 'client'},
  request_front_end: {colour: '#44bb99', texture: 'level', title: 'front end'},
  request_behind_prefill: {colour: '#d9541e', title: 'behind another prefill'},
  request_queue: {colour: '#eec643', texture: 'upright', title: 'queue'},
  request_prefill: {colour: '#2f6db3', title: 'own prefill'},
  request_transfer: {colour: '#c5a3e6', texture: 'rising', title: 'KV transfer'},
  request_decode: {colour: '#9cc7ea', title: 'decode'},
  request_stalled_by_prefill: {colour: '#f59a70', texture: 'falling', title: 'stalled by another prefill'},
  request_preempted: {colour: '#a8327d', ink: '#fff', texture: 'grid', title: 'preempted'},
  request_not_known: {colour: '#c4c8ce', texture: 'crossed', title: 'not known'},
}));
const CAUSES = ['host', 'sync', 'launch', 'unrecorded'];

const fillOf = (name) => FILLS.get(name) ?? FILLS.get('other');
const fillTitle = (name) => FILLS.get(name)?.title ?? words(name);
const svgFill = (name) => `url(#fill-${FILLS.has(name) ? name : 'other'})`;
const textureInk = (style) => (style.ink ? '#ffffff55' : '#00000038');

function fillDefinitions() {
  const pattern = ([name, style]) =>
    svg('pattern', {id: `fill-${name}`, width: 8, height: 8, patternUnits: 'userSpaceOnUse'},
        svg('rect', {width: 8, height: 8, fill: style.colour}),
        style.texture && svg('path', {d: TEXTURES[style.texture], stroke: textureInk(style)}));
  return svg('svg', {class: 'definitions', 'aria-hidden': 'true'}, svg('defs', null, [...FILLS].map(pattern)));
}

function canvasFill(context, style) {
  if (!style.texture) return style.colour;
  if (!style.pattern) {
    const tile = el('canvas', {width: 8, height: 8}).getContext('2d');
    tile.fillStyle = style.colour;
    tile.fillRect(0, 0, 8, 8);
    tile.strokeStyle = textureInk(style);
    tile.stroke(new Path2D(TEXTURES[style.texture]));
    style.pattern = context.createPattern(tile.canvas, 'repeat');
  }
  return style.pattern;
}

function swatch(name) {
  return svg('svg', {class: 'swatch', width: 14, height: 12, 'aria-hidden': 'true'},
             svg('rect', {width: 14, height: 12, rx: 2, fill: svgFill(name)}));
}

const keyed = (name, ...more) => el('span', {class: 'key'}, swatch(name), fillTitle(name), more);
const legend = (...keys) => el('div', {class: 'legend'}, keys);

// One bar of `parts`, which are [fill, amount], with its legend. That gives shares, unless there is a `format` for the amounts.
function shareBar(parts, format) {
  const total = sum(parts.map(([, amount]) => amount));
  const shown = parts.filter(([, amount]) => amount > 0);
  let x = 0;
  const piece = ([name, amount]) => {
    const width = (100 * amount) / total;
    x += width;
    return svg('rect', {x: `${x - width}%`, width: `${width}%`, height: 22, fill: svgFill(name), class: 'piece',
                        ...tipped([fillTitle(name), `${duration(amount)}, ${percent(amount / total)}`])});
  };
  return [svg('svg', {class: 'share-bar', width: '100%', height: 22}, shown.map(piece)),
          legend(shown.map(([name, amount]) => keyed(name, el('b', null, format?.(amount) ?? percent(amount / total)))))];
}
