// @ts-check
// Reads the requests that src/diagnosis/latency/page.cc packed. A page may have 200,000, so they stay in columns.

/**
 * @typedef {{part: string, ns: number}} PartTime
 * @typedef {{parts: string[], ids: string[], spans: number, numbers: string}} PackedRows
 * @typedef {{id: string, server_id: ?string, start_ns: ?number, offset_ns: number, held_up_by: string[]}} ListedRequest
 * @typedef {object} RequestsData
 * @property {number} count The number of requests, including those that the page left out.
 * @property {number} failed These have no row, and are not in `count`.
 * @property {?string} verdict
 * @property {number} slow_count
 * @property {PartTime[]} typical_parts
 * @property {PartTime[]} slow_parts
 * @property {ListedRequest[]} slowest
 * @property {ListedRequest[]} culprits
 * @property {PackedRows} request_rows
 * @typedef {{start: number, end: number, part: string, culprit: number}} RequestSpan
 * @typedef {{row: number, ns: number}} Blame A wait of one request for another.
 */

// A span's culprit is a row, or one of these.
const NO_CULPRIT = -1;
const CULPRIT_LEFT_OUT = -2;

/**
 * @param {string} text
 * @returns {() => number} A function that returns the next number.
 */
function packedNumbers(text) {
  const digits = new Uint8Array(128);
  for (const [value, digit] of [...'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/'].entries()) digits[digit.charCodeAt(0)] = value;
  let at = 0;
  return () => {
    for (let number = 0, weight = 1; ; weight *= 32) {
      const digit = digits[text.charCodeAt(at++)];
      number += (digit & 31) * weight;
      if (!(digit & 32)) return number;
    }
  };
}

/**
 * @param {number} value
 * @returns {?number}
 */
const ifKnown = (value) => (Number.isNaN(value) ? null : value);

/** The rows are in the order of sending. Times are nanoseconds, and what is not known is NaN. */
class RequestRows {
  /** @param {RequestsData} requests */
  constructor({request_rows: {parts, ids, spans, numbers}, slowest, culprits, count}) {
    const column = () => new Float64Array(ids.length);
    this.ids = ids;
    this.length = ids.length;
    this.partNames = parts;
    this.serverIds = new Map([...slowest, ...culprits].map(({id, server_id}) => [id, server_id]));
    const [listed] = slowest;
    // The time since the epoch from which `sent` counts.
    this.origin = listed?.start_ns ? listed.start_ns - listed.offset_ns : null;
    this.sent = column();
    this.end = column();
    this.ttft = column();
    this.gap = column();
    this.input = column();
    this.cached = column();
    this.output = column();
    this.heldUp = column();
    this.firstSpan = new Uint32Array(ids.length + 1);
    this.spanEnd = new Float64Array(spans);
    this.spanPart = new Uint8Array(spans);
    this.spanCulprit = new Int32Array(spans);
    this.read(packedNumbers(numbers), count);
  }

  /**
   * @param {() => number} next
   * @param {number} count
   */
  read(next, count) {
    const optional = () => (next() || NaN) - 1;
    const rowOfIndex = new Int32Array(count).fill(CULPRIT_LEFT_OUT);
    for (let row = 0, index = 0, sent = 0, span = 0; row < this.length; ++row) {
      index += next();
      sent += next() * 1e3;
      rowOfIndex[index] = row;
      this.sent[row] = this.end[row] = sent;
      this.ttft[row] = optional() * 1e3;
      this.gap[row] = optional() * 1e3;
      this.input[row] = optional();
      this.cached[row] = optional();
      this.output[row] = optional();
      this.heldUp[row] = next();
      this.firstSpan[row + 1] = span + next();
      for (; span < this.firstSpan[row + 1]; ++span) {
        const kind = next();
        this.spanPart[span] = kind >> 1;
        this.end[row] += next() * 1e3;
        this.spanEnd[span] = this.end[row];
        const distance = kind & 1 ? next() : null;
        this.spanCulprit[span] = distance === null ? NO_CULPRIT : index + (distance >> 1) * (distance & 1 ? -1 : 1);
      }
    }
    this.spanCulprit = this.spanCulprit.map((index) => (index === NO_CULPRIT ? index : rowOfIndex[index]));
  }

  /**
   * @param {number} row
   * @returns {RequestSpan[]}
   */
  spansOf(row) {
    const spans = [];
    for (let i = this.firstSpan[row], start = this.sent[row]; i < this.firstSpan[row + 1]; start = this.spanEnd[i++]) {
      spans.push({start, end: this.spanEnd[i], part: this.partNames[this.spanPart[i]], culprit: this.spanCulprit[i]});
    }
    return spans;
  }

  /**
   * @param {number} row
   * @returns {PartTime[]}
   */
  partsOf(row) {
    const spans = this.spansOf(row);
    return this.partNames.map((part) => ({part, ns: sum(spans.map((span) => (span.part === part ? span.end - span.start : 0)))})).filter(({ns}) => ns > 0);
  }

  /**
   * @param {number} row
   * @returns {Blame[]} The requests that held this one up, the one that cost most first.
   */
  culpritsOf(row) {
    /** @type {Map<number, number>} */
    const times = new Map();
    for (const {start, end, culprit} of this.spansOf(row)) {
      if (culprit !== NO_CULPRIT) times.set(culprit, (times.get(culprit) ?? 0) + end - start);
    }
    return [...times].map(([culprit, ns]) => ({row: culprit, ns})).sort((a, b) => b.ns - a.ns);
  }

  /**
   * @param {number} row
   * @param {number} [culprit] The default is any request.
   * @returns {boolean}
   */
  waitedFor(row, culprit) {
    for (let i = this.firstSpan[row]; i < this.firstSpan[row + 1]; ++i) {
      if (culprit === undefined ? this.spanCulprit[i] !== NO_CULPRIT : this.spanCulprit[i] === culprit) return true;
    }
    return false;
  }

  /**
   * @param {number} culprit
   * @returns {Blame[]} The requests that this one held up, the one that lost most first.
   */
  victimsOf(culprit) {
    const victims = [];
    for (let row = 0; row < this.length && victims.length < this.heldUp[culprit]; ++row) {
      if (this.waitedFor(row, culprit)) victims.push({row, ns: this.culpritsOf(row).find((blame) => blame.row === culprit)?.ns ?? 0});
    }
    return victims.sort((a, b) => b.ns - a.ns);
  }

  /**
   * @param {number} row
   * @returns {number} The longest time for which the request got no token, or its whole latency if that is not known.
   */
  worstWait(row) {
    return Math.max(this.ttft[row] || this.end[row] - this.sent[row], this.gap[row] || 0);
  }

  /**
   * @param {number} row
   * @returns {string[]} The lines of a tip.
   */
  describe(row) {
    const [ttft, input] = [ifKnown(this.ttft[row]), ifKnown(this.input[row])];
    return [`Request ${this.ids[row]}`, [input !== null && counted(input, 'input token'), ttft !== null && `TTFT ${duration(ttft)}`,
      `${duration(this.end[row] - this.sent[row])} in all`].filter(Boolean).join(', ')];
  }
}
