// Picks the page by the data's schema and puts it in its frame. A page is {title, head, controls, sections}.

// For a result that has no page of its own: its figures, and a table for each list.
function plainPage(data, kind) {
  const fields = Object.entries(data).filter(([key]) => !['schema', 'version', 'warnings'].includes(key));
  const text = (value) => (typeof value === 'number' ? figure(value) : value == null ? 'not known' : String(value));
  const column = (rows) => (key) => (typeof rows[0][key] === 'number' ? numberColumn : proseColumn)(capital(words(key)), key);
  const lists = fields.filter(([, rows]) => Array.isArray(rows) && rows[0] instanceof Object);
  return {
    title: capital(kind),
    head: facts(fields.filter(([, value]) => !(value instanceof Object)).map(([key, value]) => [capital(words(key)), text(value)]), 'tiles'),
    sections: lists.map(([key, rows]) => section(key, capital(words(key)), table(key, Object.keys(rows[0]).map(column(rows)), rows))),
  };
}

function themeButton() {
  const system = matchMedia('(prefers-color-scheme: dark)');
  const root = document.documentElement;
  const apply = (dark) => {
    root.dataset.theme = dark ? 'dark' : 'light';
    refill(node, dark ? 'Light' : 'Dark');
    dispatchEvent(new Event('themechange'));
  };
  const node = button('', () => apply(root.dataset.theme !== 'dark'), {id: 'theme', title: 'Change the theme'});
  system.addEventListener('change', () => apply(system.matches));
  apply(system.matches);
  return node;
}

function start() {
  const data = JSON.parse(document.getElementById('data').textContent);
  for (const [part, title] of Object.entries(data.part_titles)) FILLS.get(part).title = title;
  const kind = data.schema.split(/[./]/)[1];
  const page = ({page: triagePage, diff: data.metrics ? resultDiffPage : diffPage, bench: benchPage, tune: tunePage, history: historyPage}[kind] ?? plainPage)(data, kind);
  document.title = `${page.title} · Stepscope`;
  const entry = (node) => link(node.id, node.id === 'findings' ? 'Findings' : node.getAttribute('aria-label'));
  const bar = el('header', null, el('b', {class: 'brand'}, 'Stepscope'), el('nav', {'aria-label': 'Sections'}, page.sections.map(entry)),
                 toolbar(page.controls, themeButton()));
  fill(document.body, null, [
    fillDefinitions(), bar,
    el('main', null, el('h1', null, page.title), page.head,
       data.warnings.map((warning) => el('p', {class: 'warning'}, el('b', null, 'Warning: '), warning.message)), page.sections,
       el('footer', {class: 'note'}, `Made by Stepscope ${data.version}. This file needs no network.`)),
    el('div', {id: 'tip', hidden: true, 'aria-hidden': 'true'})]);
  new ResizeObserver(() => (document.documentElement.style.scrollPaddingTop = `${bar.offsetHeight + 8}px`)).observe(bar);
}

// The files are joined in order of name, so nothing may run until all are defined.
addEventListener('DOMContentLoaded', start);
