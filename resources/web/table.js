// A sortable, searchable table. A column is {title, value(row), show(value, row), numeric, kind}: it sorts and searches
// by `value`, and shows that unless it has `show`.

const ROWS_AT_FIRST = 15;
const ROWS_AT_A_TIME = 500;

const getter = (field) => (typeof field === 'function' ? field : (row) => row[field]);
const textColumn = (title, field, show) => ({title, value: getter(field), show});
const proseColumn = (title, field) => ({title, value: getter(field), kind: 'prose'});
// A long name breaks after a slash or a bracket sooner than within a word.
const breakable = (name) => String(name).split(/(?<=[/<])/).flatMap((part, i) => [i > 0 && el('wbr'), part]);
const nameColumn = (title, field) => ({title, value: getter(field), show: breakable, kind: 'name'});
const numberColumn = (title, field, show = figure) => ({title, value: getter(field), show, numeric: true});
const timeColumn = (title, field) => numberColumn(title, field, duration);

function shareColumn(title, field) {
  const meter = (share) => el('span', {class: 'meter'}, el('i', {style: {width: `${clamp(share, 0, 1) * 100}%`}}));
  return numberColumn(title, field, (share) => [percent(share), meter(share)]);
}

// For each kind of column in src/report/sections/columns.h.
const COLUMN_KINDS = {
  word: textColumn, name: nameColumn, prose: proseColumn, count: numberColumn, rate: numberColumn, time: timeColumn, share: shareColumn,
  keyed: (title, key) => textColumn(title, key, (name) => keyed(name)),
  verdict: (title, key) => textColumn(title, key, (verdict) => verdictTag(verdict)),
  digits: (title, key) => ({...textColumn(title, key), kind: 'number'}),
  delta: (title, key) => numberColumn(title, key, signed(duration)),
  noise: (title, key) => numberColumn(title, key, (noise) => `±${duration(noise)}`),
  growth: (title, key) => numberColumn(title, key, signed(percent)),
  ratio: (title, key) => numberColumn(title, key, (ratio) => `${ratio.toFixed(2)}×`),
};

// The columns that the program declares for the table `name`. `shows` draws some of them, by key, in another way.
function declaredColumns(data, name, shows = {}) {
  return data.columns[name].map(({key, title, kind}) => {
    const column = COLUMN_KINDS[kind](title, (row) => (row[key] === '' ? null : row[key]));
    return {...column, key, show: shows[key] ?? column.show};
  });
}

// The rows that the other formats leave out.
const underMinShare = (data) => (row) => row.share < data.min_share;

// Options: `minor(row)` starts folded; `marked(row)` is a finding's evidence; `details(row)` opens under a row;
// `alsoSearch(row)` is text that no cell shows; `leftOut` counts rows that the page lacks.
function table(label, columns, rows, {minor, marked, details, alsoSearch, leftOut} = {}) {
  columns = columns.filter((column) => column && rows.some((row) => column.value(row) != null));
  let [query, sortedBy, descending, limit] = ['', null, false, null];
  const body = el('tbody');
  const footer = el('p', {class: 'note', 'aria-live': 'polite'});

  const cell = (column, row) => {
    const value = column.value(row);
    const content = value == null ? DASH : column.show ? column.show(value, row) : String(value);
    return el('td', {class: column.numeric ? 'number' : column.kind}, content);
  };
  const line = (row) => {
    const node = el('tr', {class: marked?.(row) ? 'marked' : null}, columns.map((column) => cell(column, row)));
    if (!details) return node;
    let opened = null;
    const toggle = ({currentTarget}) => {
      opened?.remove();
      opened = opened ? null : el('tr', {class: 'details'}, el('td', {colspan: columns.length}, details(row)));
      if (opened) node.after(opened);
      currentTarget.setAttribute('aria-expanded', Boolean(opened));
    };
    node.firstChild.append(button([...node.firstChild.childNodes], toggle, {class: 'opener', 'aria-expanded': 'false'}));
    return node;
  };
  const matches = (row) =>
    [...columns.map((column) => column.value(row)), alsoSearch?.(row)].join(' ').toLowerCase().includes(query);
  const compare = (a, b) => {
    const [x, y] = [sortedBy.value(a), sortedBy.value(b)];
    if (x == null || y == null) return (x == null) - (y == null);
    return (sortedBy.numeric ? x - y : String(x).localeCompare(String(y))) * (descending ? -1 : 1);
  };

  function draw() {
    const found = query ? rows.filter(matches) : [...rows];
    if (sortedBy) found.sort(compare);
    const folds = minor && !query && !sortedBy && !found.every(minor);
    const atFirst = (row, i) => marked?.(row) || (folds ? !minor(row) && i < 100 : i < ROWS_AT_FIRST);
    const shown = limit ? found.slice(0, limit) : found.filter(atFirst);
    refill(body, shown.map(line));
    const more = () => {
      limit = (limit ?? 0) + ROWS_AT_A_TIME;
      draw();
      frame.focus({preventScroll: true});
    };
    refill(footer, found.length === 0 && 'No row matches. ',
           shown.length < found.length && [`${shown.length} of ${counted(found.length, 'row')}. `, button('Show more', more)],
           leftOut > 0 && ` ${counted(leftOut, 'further row')} did not fit in this page. Use --format json to get all rows.`);
  }

  const headers = columns.map((column) => {
    const sort = () => {
      descending = sortedBy === column ? !descending : Boolean(column.numeric);
      sortedBy = column;
      for (const other of headers) other.removeAttribute('aria-sort');
      header.setAttribute('aria-sort', descending ? 'descending' : 'ascending');
      draw();
    };
    const header = el('th', {scope: 'col', class: column.numeric || column.kind === 'number' ? 'number' : null}, button(column.title, sort));
    return header;
  });
  const frame = el('div', {class: 'scroller', tabindex: -1},
                   el('table', {'aria-label': label}, el('thead', null, el('tr', null, headers)), body));
  draw();
  const search = rows.length > 5 && toolbar(searchBox(`Search ${label.toLowerCase()}`, (text) => ((query = text), draw())));
  return el('div', {class: 'table'}, search, frame, footer);
}
