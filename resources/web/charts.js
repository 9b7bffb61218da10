// SVG charts: axes, stacked columns and heat maps.

const CHART_WIDTH = 1240;

// Round values from `low` to `high`, about `count` of them.
function roundTicks(low, high, count) {
  const rough = (high - low) / count || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const ticks = [];
  for (let i = Math.ceil(low / step); i * step <= high; ++i) ticks.push(i * step + 0);
  return {ticks, step};
}

// An axis is {title, low, high, log, format}.
function plot(label, width, height, xAxis, yAxis) {
  const box = {left: 68, right: width - 14, top: 24, bottom: height - 40};
  const scale = ({low, high, log}, from, to) => {
    const f = log ? Math.log10 : (value) => value;
    return (value) => from + ((f(value) - f(low)) / (f(high) - f(low) || 1)) * (to - from);
  };
  const ticks = ({low, high, log, ticks: own}) => {
    if (own || !log) return own ?? roundTicks(low, high, 6).ticks;
    const first = Math.ceil(Math.log10(low));
    return Array.from({length: Math.floor(Math.log10(high)) - first + 1}, (_, i) => 10 ** (first + i));
  };
  const [x, y] = [scale(xAxis, box.left, box.right), scale(yAxis, box.bottom, box.top)];
  const text = (atX, atY, anchor, content) => svg('text', {x: atX, y: atY, 'text-anchor': anchor}, content);
  const node = svg('svg', {class: 'chart', viewBox: `0 0 ${width} ${height}`, role: 'group', 'aria-label': label},
    ticks(yAxis).map((value) => [svg('path', {class: 'grid', d: `M${box.left} ${y(value)}H${box.right}`}),
                                 text(box.left - 8, y(value) + 4, 'end', (yAxis.format ?? figure)(value))]),
    ticks(xAxis).map((value) => [svg('path', {class: 'axis', d: `M${x(value)} ${box.bottom}v4`}),
                                 text(x(value), box.bottom + 17, 'middle', (xAxis.format ?? figure)(value))]),
    svg('path', {class: 'axis', d: `M${box.left} ${box.bottom}H${box.right}`}),
    text((box.left + box.right) / 2, height - 4, 'middle', xAxis.title), text(4, 12, 'start', yAxis.title));
  return {node, x, y, box};
}

// Lets the pointer and the arrow keys read each cell of a grid that fills `box` of the chart.
function explorable(node, box, columns, rows, describe) {
  const [width, height] = [(box.right - box.left) / columns, (box.bottom - box.top) / rows];
  const cursor = svg('rect', {class: 'cursor', width, height, visibility: 'hidden'});
  const readout = el('p', {class: 'note readout', 'aria-live': 'polite'});
  let [column, row] = [0, 0];
  const outline = () =>
    fill(cursor, {x: box.left + column * width, y: box.top + row * height, visibility: 'visible'}, []);
  const moveTo = (toColumn, toRow) => {
    [column, row] = [clamp(toColumn, 0, columns - 1), clamp(toRow, 0, rows - 1)];
    outline();
    return describe(column, row).filter(Boolean);
  };
  const onpointermove = (event) => {
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(node.getScreenCTM().inverse());
    showTip(event, moveTo(Math.floor((point.x - box.left) / width), Math.floor((point.y - box.top) / height)));
  };
  const onkeydown = (event) => {
    const move = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1],
                  Home: [-columns, 0], End: [columns, 0]}[event.key];
    if (!move) return;
    event.preventDefault();
    refill(readout, moveTo(column + move[0], row + move[1]).join(' · '));
  };
  const leave = () => (showTip(), cursor.setAttribute('visibility', 'hidden'), refill(readout));
  const onfocus = () => node.matches(':focus-visible') && refill(readout, moveTo(column, row).join(' · '));
  fill(node, {tabindex: 0, onpointermove, onkeydown, onfocus, onpointerleave: leave, onblur: leave}, [cursor]);
  return [node, readout];
}

// A column for each step, of `amount(step, fill)` for each of `fills`.
function stackedColumns(title, steps, fills, amount, describe) {
  const totals = steps.map((step) => sum(fills.map((name) => amount(step, name))));
  const every = Math.max(1, roundTicks(0, steps.length, 12).step);
  const {node, x, y, box} = plot(title, 610, 250,
    {title: 'Step', low: -0.5, high: steps.length - 0.5, format: (i) => steps[i].index,
     ticks: steps.map((_, i) => i).filter((i) => i % every === 0)},
    {title, low: 0, high: largest(totals) * 1.08 || 1, format: duration});
  const half = Math.min(steps.length > 150 ? 0.5 : 0.4, 30 / (x(1) - x(0)));
  const tops = steps.map(() => 0);
  for (const name of fills) {
    const rectangle = (step, i) => {
      const base = tops[i];
      tops[i] += amount(step, name);
      return tops[i] > base ? `M${x(i - half)} ${y(base)}V${y(tops[i])}H${x(i + half)}V${y(base)}Z` : '';
    };
    node.append(svg('path', {d: steps.map(rectangle).join(''), fill: svgFill(name), class: steps.length > 60 ? null : 'piece'}));
  }
  steps.forEach((step, i) => {
    if (step.outlier_ratio) node.append(svg('text', {x: x(i), y: y(totals[i]) - 4, 'text-anchor': 'middle'}, '▲'));
  });
  const parts = (step) => fills.filter((name) => amount(step, name) > 0)
    .map((name) => `${fillTitle(name)} ${duration(amount(step, name))}`);
  return el('figure', null, explorable(node, box, steps.length, 1, (i) => [describe(steps[i]), ...parts(steps[i])]),
            legend(fills.map((name) => keyed(name))));
}

// One hue from light to dark, which needs no colour vision.
const heatColour = (level) => `hsl(212 ${62 + 10 * level}% ${94 - 68 * level}%)`;

// `rows` are {title, cells}, and a cell is {value, marked, lines} or null. `span` is the least range of the scale, as a
// share of its low end, so that noise does not look like a pattern.
function heatMap(label, rows, columnTitle, columnName, {format = duration, span = 0.25} = {}) {
  const values = rows.flatMap((row) => row.cells.map((cell) => cell?.value)).filter((value) => value != null);
  if (values.length === 0) return absent('Not known for these steps.');
  const low = smallest(values);
  const high = Math.max(largest(values), low * (1 + span));
  const columns = largest(rows.map((row) => row.cells.length));
  const [width, height] = [Math.min(96, (CHART_WIDTH - 70) / columns), rows.length > 16 ? 13 : 28];
  const box = {left: 68, right: 68 + width * columns, top: 2, bottom: 2 + height * rows.length};
  const node = svg('svg', {class: 'chart heat', viewBox: `0 0 ${CHART_WIDTH} ${box.bottom + 22}`, role: 'group', 'aria-label': label});
  const text = (x, y, anchor, content, kind) => node.append(svg('text', {x, y, 'text-anchor': anchor, class: kind}, content));
  // Cells narrower than a pixel share it, and it shows a marked one, or else the largest.
  const together = Math.ceil(1 / width);
  const weight = (cell) => (cell?.marked ? Infinity : cell?.value ?? -Infinity);
  rows.forEach((row, r) => {
    const y = box.top + r * height;
    text(box.left - 8, y + height / 2 + 4, 'end', row.title);
    for (let c = 0; c < row.cells.length; c += together) {
      const cell = row.cells.slice(c, c + together).reduce((a, b) => (weight(b) > weight(a) ? b : a));
      if (cell?.value == null) continue;
      const [x, level] = [box.left + c * width, (cell.value - low) / (high - low || 1)];
      node.append(svg('rect', {x, y, width: width * together - (width > 6), height: height - 1, fill: heatColour(level)}));
      const content = (cell.marked ? '▲' : '') + (width >= 58 ? format(cell.value) : '');
      if (content) text(x + width / 2, y + height / 2 + 3, 'middle', content, level > 0.58 ? 'on-dark' : 'on-light');
    }
  });
  text(box.left - 8, box.bottom + 15, 'end', columnTitle);
  for (let c = 0; c < columns; c += Math.ceil(30 / width)) text(box.left + (c + 0.5) * width, box.bottom + 15, 'middle', columnName(c));
  const describe = (c, r) => {
    const cell = rows[r].cells[c];
    return [`${rows[r].title}, ${columnTitle.toLowerCase()} ${columnName(c)}: ${format(cell?.value)}`, ...(cell?.lines ?? [])];
  };
  const ramp = el('span', {class: 'ramp', style: {background: `linear-gradient(90deg, ${[0, 0.5, 1].map(heatColour)})`}});
  return el('figure', null, explorable(node, box, columns, rows.length, describe),
            legend(el('span', {class: 'key'}, format(low), ramp, format(high))));
}

// The path of a point of a scatter plot; `shape` counts from 0.
function markerOutline(shape, x, y, r) {
  if (shape === 0) return `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
  return shape === 1 ? `M${x} ${y - 1.2 * r}l${1.15 * r} ${2 * r}h${-2.3 * r}Z` : `M${x - 0.9 * r} ${y - 0.9 * r}h${1.8 * r}v${1.8 * r}h${-1.8 * r}Z`;
}

function marker(shape, x, y, r, attributes) {
  return svg('path', {d: markerOutline(shape, x, y, r), class: `marker series-${shape}`, ...attributes});
}

function markerKey(shape, title, attributes) {
  return el('span', {class: 'key'}, svg('svg', {width: 14, height: 14, 'aria-hidden': 'true'}, marker(shape, 7, 7, 5, attributes)), title);
}
