// @ts-check
// The sections about single requests, which the pages of `bench` and `triage` share.

/**
 * @param {RequestsData} requests
 * @returns {HTMLElement} The mean parts of the typical request beside those of the slow ones, on one scale.
 */
function typicalAndSlow({typical_parts, slow_parts, slow_count}) {
  const total = (/** @type {PartTime[]} */ parts) => sum(parts.map(({ns}) => ns));
  const longest = Math.max(total(typical_parts), total(slow_parts));
  const bar = (/** @type {string} */ title, /** @type {PartTime[]} */ parts) => {
    if (parts.length === 0) return null;
    const node = el('div', null, heading(`${title}: ${duration(total(parts))}`), partsBar(parts));
    node.style.setProperty('--length', `${(100 * total(parts)) / longest}%`);
    return node;
  };
  return el('div', {class: 'pair'}, bar('A typical request', typical_parts),
    slow_count > 0 && bar(slow_count === 1 ? 'The slow request' : `The mean of ${counted(slow_count, 'slow request')}`, slow_parts));
}

/** They show the requests of one run, or of one server, at a time. */
class RequestSections {
  /** @param {object} data The page's data, which declares the columns. */
  constructor(data) {
    this.data = data;
    /** @type {HTMLElement[]} */
    this.nodes = [section('requests', 'Requests'), section('first-tokens', 'Each request’s latency'), section('slowest', 'Slowest requests')];
    /** @type {?RequestsData | undefined} */
    this.requests = undefined;
    /** @type {?RequestTimeline} */
    this.timeline = null;
    /** @type {Record<string, number>} */
    this.slos = {};
    this.chartWidth = 0;
    addEventListener('resize', () => this.chartWidth !== Math.min(610, fittedChartWidth()) && this.drawCharts());
  }

  /**
   * @param {?RequestsData} requests
   * @param {?string} about It follows each section's title.
   * @param {Record<string, number>} [slos]
   */
  show(requests, about, slos = {}) {
    for (const node of this.nodes) refill(node.firstChild, node.getAttribute('aria-label'), about && el('small', null, about));
    if (requests === this.requests) return;
    this.requests = requests;
    this.slos = slos;
    const kept = requests?.request_rows.ids.length ?? 0;
    this.timeline = requests && kept > 0 ? new RequestTimeline(new RequestRows(requests)) : null;
    const [timeline, , slowest] = this.nodes.map((node) => node.lastChild);
    refill(timeline, requests ? [typicalAndSlow(requests), kept < requests.count && el('p', {class: 'absent'},
      `This page has room for ${figure(kept)} of the ${figure(requests.count)} requests: the slowest, an even sample of the others, and those that held them up. `,
      'The timeline and the charts therefore overstate the share of slow ones. To get all, use ', code('stepscope export'), '.'), this.timeline?.node,
    requests.failed > 0 && note(`Only requests that succeeded are drawn. ${figure(requests.failed)} failed.`)]
      : absent('No request’s times are known.'));
    this.drawCharts();
    refill(slowest, requests ? this.slowestTable(requests) : absent('Not known.'));
  }

  drawCharts() {
    this.chartWidth = Math.min(610, fittedChartWidth());
    refill(this.nodes[1].lastChild, this.timeline ? requestCharts(this.timeline.rows, this.slos, (row) => this.open(row)) : absent('Not known.'));
  }

  /** @param {number} row */
  open(row) {
    showTip();
    this.timeline?.jumpTo(row);
    this.timeline?.node.scrollIntoView();
    this.timeline?.canvas.focus({preventScroll: true});
  }

  /**
   * @param {string} id
   * @param {string} [text]
   * @returns {unknown} A link that selects the request in the timeline.
   */
  linkTo(id, text = shortId(id)) {
    const row = this.timeline?.rows.ids.indexOf(id) ?? -1;
    const onclick = (/** @type {Event} */ event) => {
      event.preventDefault();
      this.open(row);
    };
    return row < 0 ? text : el('a', {href: '#requests', title: `Request ${id}`, onclick}, text);
  }

  /**
   * @param {RequestsData} requests
   * @returns {unknown}
   */
  slowestTable({slowest}) {
    const culprits = (/** @type {string} */ _, /** @type {ListedRequest} */ {held_up_by: ids}) =>
      [ids.slice(0, 3).map((id, i) => [i > 0 && ', ', this.linkTo(id)]), ids.length > 3 && ` and ${figure(ids.length - 3)} more`];
    const columns = declaredColumns(this.data, 'slowest_requests', {id: (/** @type {string} */ id) => this.linkTo(id), culprits});
    return table('Slowest requests', columns, slowest, {minor: () => false, alsoSearch: (/** @type {ListedRequest} */ row) => row.server_id});
  }
}
