// Building blocks. Text enters the page only as text nodes and attribute values, so no name can become markup.

function fill(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (value == null || value === false) continue;
    if (key === 'style') Object.assign(node.style, value);
    else if (key.startsWith('on')) node.addEventListener(key.slice(2), value);
    else node.setAttribute(key, value === true ? '' : value);
  }
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) node.append(child);
  }
  return node;
}

const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
const refill = (node, ...children) => (node.replaceChildren(), fill(node, null, children));

const note = (...text) => el('p', {class: 'note'}, text);
const absent = (...text) => el('p', {class: 'absent'}, text);
const code = (text) => (text ? el('code', null, text) : null);
const heading = (text) => el('h3', null, text);
const toolbar = (...controls) => el('div', {class: 'toolbar'}, controls);
const button = (text, onclick, attributes) => el('button', {type: 'button', onclick, ...attributes}, text);

function section(id, title, ...body) {
  return el('section', {id, tabindex: -1, 'aria-label': title}, el('h2', null, title), el('div', null, body));
}

// `rows` are [name, value]; those without a value are left out.
function facts(rows, kind = 'facts') {
  const pair = ([name, value]) => el('div', null, el('dt', null, name), el('dd', null, value));
  return el('dl', {class: kind}, rows.filter(([, value]) => value != null && value !== '').map(pair));
}

// One of a few. `options` are [value, title].
function choice(label, options, chosen, onChoose) {
  const buttons = options.map(([value, title]) => button(title, () => (group.show(value), onChoose(value))));
  const group = el('div', {class: 'choice', role: 'group', 'aria-label': label}, buttons);
  group.show = (value) => buttons.forEach((node, i) => node.setAttribute('aria-pressed', options[i][0] === value));
  group.show(chosen);
  return group;
}

// A choice above what `draw(value)` makes of it.
function switchable(label, options, draw) {
  const body = el('div', null, draw(options[0][0]));
  return [toolbar(choice(label, options, options[0][0], (value) => refill(body, draw(value)))), body];
}

function checkbox(title, checked, onChange) {
  return el('label', null, el('input', {type: 'checkbox', checked, onchange: (e) => onChange(e.target.checked)}), title);
}

function searchBox(label, onSearch) {
  const oninput = (event) => onSearch(event.target.value.trim().toLowerCase());
  return el('input', {type: 'search', placeholder: label, 'aria-label': label, oninput});
}

function showTip(event, lines) {
  const tip = document.getElementById('tip');
  tip.hidden = !lines;
  if (!lines) return;
  refill(tip, lines.filter(Boolean).map((line) => el('div', null, line)));
  const below = event.clientY + 18 + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${below ? event.clientY + 18 : event.clientY - tip.offsetHeight - 10}px`;
}

// Attributes that show `lines` under the pointer and on focus, and say them to a screen reader.
function tipped(lines) {
  const onfocus = ({target}) => {
    const box = target.getBoundingClientRect();
    showTip({clientX: box.left, clientY: box.bottom - 12}, lines);
  };
  const hide = () => showTip();
  return {'aria-label': lines.filter(Boolean).join('. '), onpointermove: (event) => showTip(event, lines),
          onpointerleave: hide, onfocus, onblur: hide};
}

function goTo(id) {
  const target = document.getElementById(id);
  target.focus({preventScroll: true});
  target.scrollIntoView();
}

function link(id, text, prepare) {
  const onclick = (event) => {
    event.preventDefault();
    prepare?.();
    goTo(id);
  };
  return el('a', {href: `#${id}`, onclick}, text);
}
