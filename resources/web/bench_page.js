// The page of bench: one run, or latency against throughput for a sweep.

const LATENCIES = [['ttft', 'Time to first token'], ['tpot', 'Time per output token'], ['itl', 'Inter-token latency'], ['e2e_latency', 'End to end']];
const milliseconds = (value) => duration(value == null ? null : value * 1e6);
const concurrencyOf = (run) => run.max_concurrency ?? 'no limit';
const loadOf = (run) => [run.max_concurrency, run.request_rate && `${run.request_rate}/s`].filter(Boolean).join(', ') || 'no limit';

const isAtLoad = (run, load) => Boolean(load) && run.max_concurrency === load.max_concurrency && run.request_rate === load.request_rate;

function sweepPlot(data, runs, [measure, title], [rate, rateTitle]) {
  const slo = data.slos_ms[measure === 'e2e_latency' ? 'e2el' : measure];
  const series = ['median', 'p99'].map((statistic) => runs.map((run) => ({run, statistic, x: run[rate], y: run[`${statistic}_${measure}_ms`]}))
    .filter((point) => point.x != null && point.y != null));
  const points = series.flat();
  if (points.length === 0) return absent(`${title} is not known: it needs streamed replies of several tokens.`);
  const {node, x, y, box} = plot(`${title} against throughput`, Math.min(610, fittedChartWidth()), 270, {title: rateTitle, low: 0, high: largest(points.map((point) => point.x)) * 1.08},
                            {title, low: 0, high: largest([slo ?? 0, ...points.map((point) => point.y)]) * 1.15 || 1, format: milliseconds});
  fill(node, null, [withinSloBand(data, runs, (run) => x(run[rate]), box), slo != null && sloLine(box, y(slo), `SLO ${milliseconds(slo)}`)]);
  series.forEach((own, shape) => fill(node, null, [
    own.length > 1 && svg('path', {class: `line series-${shape}`, d: `M${own.map((point) => `${x(point.x)} ${y(point.y)}`).join('L')}`}),
    own.map((point) => [
      marker(shape, x(point.x), y(point.y), 5, {tabindex: 0, role: 'img', ...tipped([
        `Load ${loadOf(point.run)}`, `${point.statistic} ${milliseconds(point.y)}`, `${figure(point.x)} ${rateTitle.toLowerCase()}`])}),
      shape === 1 && svg('text', {x: x(point.x), y: y(point.y) - 10, 'text-anchor': 'middle'}, loadOf(point.run))])]));
  return el('figure', null, node);
}

// Shades the throughput of the highest load that met the SLOs, over all of its repeats.
function withinSloBand(data, runs, xOf, box) {
  const places = runs.filter((run) => isAtLoad(run, data.within_slo?.highest)).map(xOf);
  if (places.length === 0) return null;
  return svg('rect', {class: 'within-slo', x: smallest(places) - 9, width: largest(places) - smallest(places) + 18, y: box.top, height: box.bottom - box.top});
}

// The latency charts cannot show whether a load met the SLOs, because that is judged by the share of requests that met all.
function attainmentPlot(data, runs, [rate, rateTitle]) {
  const points = runs.filter((run) => run.slo_attainment != null && run[rate] != null);
  const title = 'Requests that met every SLO';
  const {node, x, y, box} = plot(`${title} against throughput`, Math.min(610, fittedChartWidth()), 270, {title: rateTitle, low: 0, high: largest(points.map((run) => run[rate])) * 1.08},
                                 {title, low: 0, high: 1.12, format: (share) => `${Math.round(share * 100)}%`});
  const needed = data.within_slo.min_attainment;
  return el('figure', null, fill(node, null, [
    withinSloBand(data, points, (run) => x(run[rate]), box), sloLine(box, y(needed), `${percent(needed)} needed`),
    svg('path', {class: 'line series-2', d: `M${points.map((run) => `${x(run[rate])} ${y(run.slo_attainment)}`).join('L')}`}),
    points.map((run) => [
      marker(2, x(run[rate]), y(run.slo_attainment), 5, {tabindex: 0, role: 'img', ...tipped([`Load ${loadOf(run)}`, `${percent(run.slo_attainment)} met every SLO`, run.note])}),
      svg('text', {x: x(run[rate]), y: y(run.slo_attainment) - 10, 'text-anchor': 'middle'}, loadOf(run))])]));
}

function sweepSection(data) {
  const {runs, within_slo: within} = data;
  const rate = runs.every((run) => run.output_throughput != null) ? ['output_throughput', 'Output tokens per second'] : ['request_throughput', 'Requests per second'];
  const ordered = [...runs].sort((a, b) => (a.max_concurrency ?? 1e9) - (b.max_concurrency ?? 1e9) || (a.request_rate ?? 1e9) - (b.request_rate ?? 1e9));
  const band = svg('svg', {width: 14, height: 14, 'aria-hidden': 'true'}, svg('rect', {class: 'within-slo', width: 14, height: 14}));
  return [legend(markerKey(0, 'median'), markerKey(1, 'p99'), within?.highest && el('span', {class: 'key'}, band, `highest load within the SLOs (${loadOf(within.highest)})`),
                 el('span', {class: 'muted'}, 'Numbers are the concurrency and the rate. For a latency, lower and further right is better.')),
          el('div', {class: 'pair'}, within && attainmentPlot(data, ordered, rate), LATENCIES.map((latency) => sweepPlot(data, ordered, latency, rate)))];
}

function resultTiles(run) {
  return facts([
    ['Output tokens/s', figure(run.output_throughput)], ['Requests/s', figure(run.request_throughput)], ['Concurrency', concurrencyOf(run)],
    ['Median TTFT', milliseconds(run.median_ttft_ms)], ['Median TPOT', milliseconds(run.median_tpot_ms)],
    ['Goodput', run.request_goodput != null ? `${figure(run.request_goodput)}/s, ${percent(run.slo_attainment)}` : null],
    ['Cached input', run.cached_share ? percent(run.cached_share) : null], ['Worst gap', run.max_gap_ms && milliseconds(run.max_gap_ms)],
    ['Server’s queue', run.server_queue_ms && milliseconds(run.server_queue_ms)], ['Server’s prefill', run.server_prefill_ms && milliseconds(run.server_prefill_ms)],
    ['Behind other prefills', run.server_behind_prefill_ms && milliseconds(run.server_behind_prefill_ms)],
    ['Failed', `${run.failed} of ${run.completed + run.failed}${run.interrupted ? ', cut short' : ''}`], ['Accept length', run.accept_length && figure(run.accept_length)]], 'tiles large');
}

function runFindings({requests, findings, notes}) {
  return [requests?.verdict && el('p', {class: 'summary'}, requests.verdict),
          findings.length > 0 ? el('ol', {class: 'findings'}, findings.map((finding) => serverFindingCard(finding, link('requests', 'Show the requests'))))
            : absent(requests ? 'No finding.' : 'No finding, because no request succeeded.'),
          notes.map((text) => note('Note: ', text))];
}

function benchPage(data) {
  const {runs} = data;
  const [first] = runs;
  const isSweep = runs.length > 1;
  const best = runs.reduce((a, b) => ((b.output_throughput ?? b.request_throughput) > (a.output_throughput ?? a.request_throughput) ? b : a));
  const latencyTable = (run) => table('Latency', declaredColumns(data, 'bench_latencies'), run.latencies);
  const runTitle = (run) => `Load ${loadOf(run)}${runs.some((other) => other.repeat > 0) ? `, repeat ${run.repeat + 1}` : ''}`;

  const requests = new RequestSections(data);
  const findings = isSweep ? section('run', 'One run’s findings') : section('findings', 'What to fix first');
  const chooser = isSweep && el('select', {'aria-label': 'Run', onchange: () => show(runs[chooser.selectedIndex])},
                                runs.map((run) => el('option', {selected: run === best}, runTitle(run), `: ${run.findings.map(({kind}) => kind).join(', ') || 'no finding'}`)));
  const body = el('div');
  refill(findings.lastChild, isSweep && toolbar(chooser, el('span', {class: 'muted'}, 'This section and those below it show the chosen run.')), body);
  function show(run) {
    refill(body, runFindings(run));
    requests.show(run.requests, isSweep ? runTitle(run) : null, data.slos_ms);
  }
  show(best);

  const result = [resultTiles(best), latencyTable(best)];
  const sweep = section('sweep', 'Latency against throughput', isSweep ? sweepSection(data)
    : absent('One run is one point. For a curve, give several limits, such as --max-concurrency 1,8,64.'));
  const runsTable = section('runs', 'Runs',
    table('Runs', declaredColumns(data, 'bench_runs'), runs, {details: isSweep ? latencyTable : null, marked: (run) => isAtLoad(run, data.within_slo?.highest)}),
    note('Latencies are in milliseconds, and are medians unless marked P99.', data.within_slo?.highest && ' The highest load within the SLOs is marked.'));
  return {
    title: first.model ?? 'Serving benchmark',
    head: [facts([...data.head, ['Tag', first.tag],
                  ['Request rate', first.self_timed ? 'as timed in the file' : first.ramp_up_strategy ? `${first.ramp_up_start_rps} to ${first.ramp_up_end_rps} per second`
                    : distinct(runs.map((run) => (run.request_rate ? `${run.request_rate} per second` : 'no limit'))).join(', ')]], 'tiles'),
           data.within_slo && el('p', {class: 'summary'}, data.within_slo.summary)],
    sections: isSweep ? [section('findings', 'At the highest throughput', result), sweep, runsTable, findings, ...requests.nodes]
      : [findings, section('result', 'Result', result), ...requests.nodes, sweep, runsTable],
  };
}
