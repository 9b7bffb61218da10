// The page of bench: one run, or latency against throughput for a sweep.

const LATENCIES = [['ttft', 'Time to first token'], ['tpot', 'Time per output token'], ['itl', 'Inter-token latency'], ['e2e_latency', 'End to end']];
const milliseconds = (value) => duration(value == null ? null : value * 1e6);
const concurrencyOf = (run) => run.max_concurrency ?? 'no limit';
const loadOf = (run) => [run.max_concurrency, run.request_rate && `${run.request_rate}/s`].filter(Boolean).join(', ') || 'no limit';

function sweepPlot(runs, [measure, title], [rate, rateTitle]) {
  const series = ['median', 'p99'].map((statistic) => runs.map((run) => ({run, statistic, x: run[rate], y: run[`${statistic}_${measure}_ms`]}))
    .filter((point) => point.x != null && point.y != null));
  const points = series.flat();
  if (points.length === 0) return absent(`${title} is not known: it needs streamed replies of several tokens.`);
  const {node, x, y} = plot(`${title} against throughput`, 610, 270, {title: rateTitle, low: 0, high: largest(points.map((point) => point.x)) * 1.08},
                            {title, low: 0, high: largest(points.map((point) => point.y)) * 1.15 || 1, format: milliseconds});
  series.forEach((own, shape) => fill(node, null, [
    own.length > 1 && svg('path', {class: `line series-${shape}`, d: `M${own.map((point) => `${x(point.x)} ${y(point.y)}`).join('L')}`}),
    own.map((point) => [
      marker(shape, x(point.x), y(point.y), 5, {tabindex: 0, role: 'img', ...tipped([
        `Load ${loadOf(point.run)}`, `${point.statistic} ${milliseconds(point.y)}`, `${figure(point.x)} ${rateTitle.toLowerCase()}`])}),
      shape === 1 && svg('text', {x: x(point.x), y: y(point.y) - 10, 'text-anchor': 'middle'}, loadOf(point.run))])]));
  return el('figure', null, node);
}

function sweepSection(runs) {
  const rate = runs.every((run) => run.output_throughput != null) ? ['output_throughput', 'Output tokens per second'] : ['request_throughput', 'Requests per second'];
  const ordered = [...runs].sort((a, b) => (a.max_concurrency ?? 1e9) - (b.max_concurrency ?? 1e9) || (a.request_rate ?? 1e9) - (b.request_rate ?? 1e9));
  return [legend(markerKey(0, 'median'), markerKey(1, 'p99'), el('span', {class: 'muted'}, 'Numbers are the concurrency and the rate. Lower and further right is better.')),
          el('div', {class: 'pair'}, LATENCIES.map((latency) => sweepPlot(ordered, latency, rate)))];
}

function benchPage(data) {
  const {runs} = data;
  const [first] = runs;
  const best = runs.reduce((a, b) => ((b.output_throughput ?? b.request_throughput) > (a.output_throughput ?? a.request_throughput) ? b : a));
  const latencyTable = (run) => table('Latency', declaredColumns(data, 'bench_latencies'), run.latencies);
  return {
    title: first.model ?? 'Serving benchmark',
    head: facts([...data.head, ['Tag', first.tag],
                 ['Request rate', first.self_timed ? 'as timed in the file' : first.ramp_up_strategy ? `${first.ramp_up_start_rps} to ${first.ramp_up_end_rps} per second`
                   : distinct(runs.map((run) => (run.request_rate ? `${run.request_rate} per second` : 'no limit'))).join(', ')]], 'tiles'),
    sections: [
      section('findings', runs.length > 1 ? 'At the highest throughput' : 'Result', facts([
        ['Output tokens/s', figure(best.output_throughput)], ['Requests/s', figure(best.request_throughput)], ['Concurrency', concurrencyOf(best)],
        ['Median TTFT', milliseconds(best.median_ttft_ms)], ['Median TPOT', milliseconds(best.median_tpot_ms)],
        ['Goodput', best.request_goodput != null ? `${figure(best.request_goodput)}/s, ${percent(best.slo_attainment)}` : null],
        ['Cached input', best.cached_share ? percent(best.cached_share) : null], ['Worst gap', best.max_gap_ms && milliseconds(best.max_gap_ms)],
        ['Server’s queue', best.server_queue_ms && milliseconds(best.server_queue_ms)], ['Server’s prefill', best.server_prefill_ms && milliseconds(best.server_prefill_ms)],
        ['Behind other prefills', best.server_behind_prefill_ms && milliseconds(best.server_behind_prefill_ms)],
        ['Failed', `${best.failed} of ${best.completed + best.failed}${best.interrupted ? ', cut short' : ''}`], ['Accept length', best.accept_length && figure(best.accept_length)]], 'tiles large'), latencyTable(best)),
      section('sweep', 'Latency against throughput', runs.length > 1 ? sweepSection(runs)
        : absent('One run is one point. For a curve, give several limits, such as --max-concurrency 1,8,64.')),
      section('runs', 'Runs', table('Runs', declaredColumns(data, 'bench_runs'), runs, {details: runs.length > 1 ? latencyTable : null}),
        note('Latencies are in milliseconds, and are medians unless marked P99.')),
    ],
  };
}
