// @ts-check
// Paints one frame of the timeline of requests.

// Rows that are lower than this have no title and no texture.
const READABLE_ROW = 11;
// Rows that are lower than this share a band of this height.
const THINNEST_BAND = 2;

/**
 * @param {string} part
 * @returns {string} Its key in FILLS.
 */
const partFill = (part) => `request_${part}`;

/**
 * @param {string} id
 * @returns {string}
 */
const shortId = (id) => (id.length > 13 ? `${id.slice(0, 5)}…${id.slice(-7)}` : id);

class RequestPainter extends CanvasPainter {
  /** @param {RequestTimeline} view */
  constructor(view) {
    super(view, view.height);
    this.view = view;
    this.rows = view.rows;
    this.scroll = view.scroller.scrollTop;
  }

  /**
   * @param {number} place An index into the rows in view.
   * @returns {number}
   */
  top(place) {
    return RULER + place * this.view.rowHeight - this.scroll;
  }

  paint() {
    const {view, context} = this;
    this.paintRuler();
    context.beginPath();
    context.rect(0, RULER - 4, this.width, this.height);
    context.clip();
    const {rowHeight, selected} = view;
    const together = view.rowsInBand();
    const last = Math.min(view.inView.length, Math.ceil((this.scroll + this.height) / rowHeight));
    const ink = this.theme('muted');
    for (let place = Math.floor(this.scroll / rowHeight / together) * together; place < last; place += together) {
      const row = view.rowOfBand(place);
      context.globalAlpha = selected === null || view.victims.has(row) ? 1 : 0.55;
      this.paintBars(row, this.top(place), rowHeight * together - (rowHeight >= 5 ? 1 : 0));
      context.globalAlpha = 1;
      if (rowHeight >= READABLE_ROW) this.text(shortId(this.rows.ids[row]), 6, this.top(place + 0.5), ink);
    }
    if (selected === null) return;
    for (const {row} of view.culprits) this.paintMarked(row, 'marked', 'bad');
    this.paintMarked(selected, 'soft', 'text');
    this.paintLinks(selected);
  }

  /**
   * @param {number} row
   * @param {number} top
   * @param {number} height
   */
  paintBars(row, top, height) {
    let painted = -Infinity;
    for (const {start, end, part} of this.rows.spansOf(row)) {
      const [left, right] = [this.x(start), this.x(end)];
      // A span of less than half a pixel is covered by the next one.
      if (right - Math.max(painted, this.x(this.rows.sent[row])) < 0.5 && end < this.rows.end[row]) continue;
      const style = /** @type {{colour: string}} */ (fillOf(partFill(part)));
      const from = painted > -Infinity ? painted : Math.min(left, this.x(this.rows.sent[row]));
      painted = Math.max(right, this.x(this.rows.sent[row]) + (end < this.rows.end[row] ? 0 : 1.5));
      this.box(from, top, painted, top + height, height >= 7 ? canvasFill(this.context, style) : style.colour);
    }
  }

  /**
   * Paints a row over the others, high enough to read however low they are.
   * @param {number} row
   * @param {string} background
   * @param {string} outline
   */
  paintMarked(row, background, outline) {
    const {context, rows, view} = this;
    const place = view.placeOf(row);
    if (view.inView[place] !== row) return;
    const isReadable = view.rowHeight >= READABLE_ROW;
    const height = Math.max(view.rowHeight - 1, 7);
    const middle = this.top(place + 0.5) - 0.5;
    const top = middle - height / 2;
    context.fillStyle = this.theme(background);
    context.fillRect(0, isReadable ? top : middle - 6, isReadable ? this.width : this.gutter, isReadable ? height : 12);
    this.text(shortId(rows.ids[row]), 6, middle + 0.5, this.theme(outline), 700);
    this.paintBars(row, top, height);
    const [left, right] = [Math.max(this.x(rows.sent[row]), this.gutter), Math.min(this.x(rows.end[row]), this.width + 2)];
    context.lineWidth = 1.5;
    context.strokeStyle = this.theme(outline);
    context.strokeRect(left, top, Math.max(2, right - left), height);
  }

  /**
   * Draws a line from the longest wait for each culprit to that culprit's row.
   * @param {number} row
   */
  paintLinks(row) {
    const {context, view} = this;
    const spans = this.rows.spansOf(row).sort((a, b) => b.end - b.start - (a.end - a.start));
    context.strokeStyle = context.fillStyle = this.theme('text');
    context.lineWidth = 1.25;
    for (const {row: culprit} of view.culprits) {
      const span = spans.find((one) => one.culprit === culprit && one.end > this.from && one.start < this.to);
      const place = view.placeOf(culprit);
      if (!span || view.inView[place] !== culprit) continue;
      const x = this.x((Math.max(span.start, this.from) + Math.min(span.end, this.to)) / 2);
      const y = this.top(place + 0.5);
      context.stroke(new Path2D(`M${x} ${this.top(view.placeOf(row) + 0.5)}V${y}`));
      context.beginPath();
      context.arc(x, y, 3, 0, 2 * Math.PI);
      context.fill();
    }
  }
}
