// @ts-check
// What the timeline of requests says about the selected one.

const BLAMES_LISTED = 6;

/**
 * @param {PartTime[]} parts
 * @returns {unknown} One bar of the parts, with each one's time in its legend.
 */
function partsBar(parts) {
  return shareBar(parts.map(({part, ns}) => [partFill(part), ns]), duration);
}

/**
 * @param {RequestRows} rows
 * @param {Blame[]} blames
 * @param {(row: number) => void} jump
 * @returns {unknown}
 */
function blameList(rows, blames, jump) {
  const item = (/** @type {Blame} */ {row, ns}) => el('li', null,
    row === CULPRIT_LEFT_OUT ? el('span', null, 'Requests that this page left out')
      : el('span', null, button(`Request ${shortId(rows.ids[row])}`, () => jump(row)),
        !Number.isNaN(rows.input[row]) && el('span', {class: 'muted'}, ` ${counted(rows.input[row], 'token')} in`)),
    el('b', null, duration(ns)));
  const rest = blames.slice(BLAMES_LISTED);
  return el('ul', {class: 'blames'}, blames.slice(0, BLAMES_LISTED).map(item),
    rest.length > 0 && el('li', {class: 'muted'}, `${figure(rest.length)} more`, el('b', null, duration(sum(rest.map(({ns}) => ns))))));
}

/**
 * @param {RequestRows} rows
 * @param {number} row
 * @param {{culprits: Blame[], victims: Blame[], cameFrom: ?number, jump: (row: number) => void}} links
 * @returns {unknown}
 */
function inspectRequest(rows, row, {culprits, victims, cameFrom, jump}) {
  const time = (/** @type {number} */ ns) => (Number.isNaN(ns) ? null : duration(ns));
  const tokens = Object.entries({in: rows.input[row], cached: rows.cached[row] || NaN, out: rows.output[row]})
    .filter(([, count]) => !Number.isNaN(count)).map(([name, count]) => `${figure(count)} ${name}`);
  const parts = rows.partsOf(row);
  const waited = parts.some(({part, ns}) => 10 * ns > rows.end[row] - rows.sent[row] && ['behind_prefill', 'queue', 'stalled_by_prefill', 'preempted'].includes(part));
  const leftOut = rows.heldUp[row] - victims.length;
  const clock = rows.origin === null ? null : new Date((rows.origin + rows.sent[row]) / 1e6).toISOString().replace('T', ' ').slice(0, -1);
  return [
    el('h4', null, `Request ${rows.ids[row]}`),
    facts([['Sent at', `${(rows.sent[row] / 1e9).toFixed(3)} s`], ['In UTC', clock], ['Tokens', tokens.join(', ')], ['TTFT', time(rows.ttft[row])],
      ['Worst gap', time(rows.gap[row])], ['End to end', duration(rows.end[row] - rows.sent[row])], ['Server’s id', code(rows.serverIds.get(rows.ids[row]))]]),
    partsBar(parts),
    culprits.length > 0 ? [el('h4', null, 'Held up by'), blameList(rows, culprits, jump)]
      : waited && note('The evidence does not name one request that held it up.'),
    rows.heldUp[row] > 0 && [el('h4', null, `It held up ${counted(rows.heldUp[row], 'request')}`), blameList(rows, victims, jump),
      leftOut > 0 && note(`This page left out ${figure(leftOut)} of them.`)],
    cameFrom !== null && button(`Back to request ${shortId(rows.ids[cameFrom])}`, () => jump(cameFrom)),
  ];
}

/** @returns {unknown} */
function requestHelp() {
  return [el('h4', null, 'Click a request to see who held it up'),
    facts([...canvasViewKeys(), ['Select', keyCaps('↑', '↓')], ['Its culprit', keyCaps('←')], ['Its victim', keyCaps('→')]]),
    note('Each row is one request, in the order of sending. Where two kinds of wait were interleaved, their lengths are right but their order is not known.')];
}
