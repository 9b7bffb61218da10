// @ts-check
// The timeline of requests. It has a row for each request that was open in the time in view, so zooming in also makes
// the rows higher. Only what is on the screen is painted.

const HIGHEST_REQUEST_ROW = 18;
const SCROLLED_REQUEST_ROW = 14;
const REQUEST_ROWS_HEIGHT = 504;

/** @extends {CanvasView<number>} */
class RequestTimeline extends CanvasView {
  /** @param {RequestRows} rows There must be at least one. */
  constructor(rows) {
    super('Timeline of requests', 16 + 7 * rows.ids.reduce((most, id) => Math.max(most, Math.min(id.length, 13)), 2), 1e6);
    this.rows = rows;
    this.height = RULER + Math.min(REQUEST_ROWS_HEIGHT, rows.length * HIGHEST_REQUEST_ROW) + 4;
    this.buffer = new Uint32Array(rows.length);
    this.inView = this.buffer.subarray(0, 0);
    this.rowHeight = HIGHEST_REQUEST_ROW;
    /** @type {?number} */
    this.selected = null;
    /** @type {Blame[]} */
    this.culprits = [];
    /** @type {Set<number>} */
    this.victims = new Set();

    this.spacer = el('div');
    /** @type {HTMLElement} */
    this.scroller = el('div', {class: 'request-rows', tabindex: -1, style: {height: `${this.height}px`}, onscroll: () => this.repaint()}, this.canvas, this.spacer);
    this.inspector = el('aside', {class: 'inspector', 'aria-live': 'polite'});
    const scrolls = checkbox('Scroll rows', false, () => this.layOut());
    /** @type {HTMLInputElement} */
    this.scrolls = scrolls.firstChild;
    this.crowded = note();
    const parts = new Set(rows.spanPart);
    this.node = el('div', null,
      el('div', {class: 'toolbar'}, this.zoomButtons(), this.finder(), rows.length * READABLE_ROW > REQUEST_ROWS_HEIGHT && scrolls, this.range),
      el('div', {class: 'timeline'},
        el('div', null, legend(rows.partNames.filter((_, i) => parts.has(i)).map((part) => keyed(partFill(part)))), this.scroller, this.crowded),
        this.inspector));

    const [first, last] = [rows.sent[0], largest(rows.end)];
    const margin = Math.max((last - first) / 100, this.narrowest);
    this.limits = [first - margin, last + margin];
    this.reset();
    this.select(null);
    this.startAtWorstWait();
  }

  // In a view of the whole of a long run, every request is a dot.
  startAtWorstWait() {
    const {rows} = this;
    let worst = 0;
    for (let row = 1; row < rows.length; ++row) {
      if (rows.worstWait(row) > rows.worstWait(worst)) worst = row;
    }
    if (50 * (rows.end[worst] - rows.sent[worst]) > this.to - this.from) return;
    this.fit({start: rows.sent[worst], end: rows.end[worst]}, 2);
    this.crowded.prepend('This is the time around the longest wait for a token. Reset shows all requests. ');
  }

  /** @returns {HTMLElement} */
  finder() {
    const box = searchBox('Go to a request’s id', () => box.setCustomValidity(''));
    box.addEventListener('keydown', (/** @type {KeyboardEvent} */ event) => {
      const text = box.value.trim();
      if (event.key !== 'Enter' || !text) return;
      const exact = this.rows.ids.indexOf(text);
      const row = exact >= 0 ? exact : this.rows.ids.findIndex((id) => /\D/.test(id) && id.includes(text));
      if (row >= 0) return this.jumpTo(row);
      box.setCustomValidity('No request on this page has that id.');
      box.reportValidity();
    });
    return box;
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  show(from, to) {
    super.show(from, to);
    this.layOut();
  }

  reset() {
    this.scrolls.checked = false;
    super.reset();
  }

  // The selected row, or else the one at the top, stays where it was on the screen.
  layOut() {
    const {rows, scroller, buffer, from, to} = this;
    const top = scroller.scrollTop;
    const anchor = this.selected ?? this.inView[Math.floor(top / this.rowHeight)] ?? 0;
    const offset = this.placeOf(anchor) * this.rowHeight - top;
    let count = 0;
    for (let row = 0; row < rows.length && rows.sent[row] <= to; ++row) {
      if (rows.end[row] >= from) buffer[count++] = row;
    }
    this.inView = buffer.subarray(0, count);
    const room = this.height - RULER - 4;
    this.rowHeight = clamp(room / count, this.scrolls.checked ? SCROLLED_REQUEST_ROW : 0, HIGHEST_REQUEST_ROW);
    this.spacer.style.height = `${Math.max(0, Math.floor(count * this.rowHeight - room))}px`;
    scroller.scrollTop = this.placeOf(anchor) * this.rowHeight - offset;
    this.range.value = `${longDuration(to - from)} and ${counted(count, 'request')} in view`;
    const together = this.rowsInBand();
    refill(this.crowded, together > 1 && `Each line stands for ${figure(together)} requests, and shows the one that waited longest for a token. Zoom in, or scroll the rows, to see each.`);
    this.repaint();
  }

  /**
   * @param {number} row
   * @returns {number} The number of rows in view that come before it.
   */
  placeOf(row) {
    let [low, high] = [0, this.inView.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.inView[middle] < row) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** @returns {number} */
  rowsInBand() {
    return Math.ceil(THINNEST_BAND / this.rowHeight);
  }

  /**
   * @param {number} place The first place of a band.
   * @returns {number} The row that the band shows.
   */
  rowOfBand(place) {
    let [slowest, longest] = [0, -1];
    for (let i = place, end = Math.min(this.inView.length, place + this.rowsInBand()); i < end; ++i) {
      const wait = this.rows.worstWait(this.inView[i]);
      if (wait > longest) [slowest, longest] = [this.inView[i], wait];
    }
    return slowest;
  }

  paint() {
    new RequestPainter(this).paint();
  }

  /**
   * @param {MouseEvent} event
   * @returns {?number}
   */
  itemAt(event) {
    const y = event.clientY - this.canvas.getBoundingClientRect().top - RULER;
    const together = this.rowsInBand();
    const place = Math.floor((y + this.scroller.scrollTop) / this.rowHeight / together) * together;
    return y >= 0 && place < this.inView.length ? this.rowOfBand(place) : null;
  }

  /**
   * @param {MouseEvent} event
   * @returns {?unknown[]}
   */
  tipAt(event) {
    const [row, time] = [this.itemAt(event), this.timeAt(event)];
    if (row === null) return null;
    const span = this.rows.spansOf(row).find(({start, end}) => time >= Math.max(start, this.from) && time < end);
    return [...this.rows.describe(row), span && `Here: ${fillTitle(partFill(span.part))}, ${duration(span.end - span.start)}`,
      span && span.culprit >= 0 && `Held up by request ${this.rows.ids[span.culprit]}`];
  }

  /** @returns {?Interval} */
  selectedInterval() {
    return this.selected === null ? null : {start: this.rows.sent[this.selected], end: this.rows.end[this.selected]};
  }

  /**
   * @param {?number} row
   * @param {?number} [cameFrom] The row that the inspector offers to return to.
   */
  select(row, cameFrom = null) {
    const victims = row === null ? [] : this.rows.victimsOf(row);
    this.selected = row;
    this.culprits = row === null ? [] : this.rows.culpritsOf(row);
    this.victims = new Set(victims.map((blame) => blame.row));
    const jump = (/** @type {number} */ other) => {
      this.jumpTo(other, row);
      this.canvas.focus({preventScroll: true});
    };
    refill(this.inspector, row === null ? requestHelp() : inspectRequest(this.rows, row, {culprits: this.culprits, victims, cameFrom, jump}));
    this.repaint();
  }

  /**
   * Selects a request, and zooms so that it can be read.
   * @param {number} row
   * @param {?number} [cameFrom]
   */
  jumpTo(row, cameFrom = null) {
    this.select(row, cameFrom);
    this.fitSelected();
  }

  fitSelected() {
    if (this.selected === null) return;
    this.scrolls.checked = true;
    super.fitSelected();
    // The main culprit is on the screen too, if both fit.
    const own = this.placeOf(this.selected) * this.rowHeight;
    const other = this.culprits[0]?.row >= 0 ? this.placeOf(this.culprits[0].row) * this.rowHeight : own;
    const room = this.height - RULER - this.rowHeight;
    this.scroller.scrollTop = (Math.abs(own - other) < room ? (own + other) / 2 : own) - room / 2;
  }

  /**
   * Up and down move by a row. Left goes to the main culprit, and right to the request that this one held up most.
   * @param {number} across
   * @param {number} down
   */
  step(across, down) {
    const {selected, rows, scroller} = this;
    if (selected !== null && across !== 0) {
      const other = across < 0 ? this.culprits.find(({row}) => row >= 0)?.row : [...this.victims][0];
      if (other !== undefined) this.jumpTo(other, selected);
      return;
    }
    const row = selected === null ? this.inView[Math.ceil(scroller.scrollTop / this.rowHeight)] ?? 0
      : this.inView[this.placeOf(down > 0 ? selected + 1 : selected) - (down > 0 ? 0 : 1)] ?? clamp(selected + down, 0, rows.length - 1);
    this.select(row);
    if (rows.end[row] < this.from || rows.sent[row] > this.to) this.pan((rows.sent[row] - this.from) / (this.to - this.from) - 0.5);
    const top = this.placeOf(row) * this.rowHeight;
    scroller.scrollTop = clamp(scroller.scrollTop, top + this.rowHeight + RULER + 4 - this.height, top);
  }
}
