// The timeline's controls: choosing a step, zooming, selecting and searching.

const NARROWEST_VIEW = 200;  // Nanoseconds.

class Timeline extends CanvasView {
  constructor(data) {
    super('Timeline', GUTTER, NARROWEST_VIEW);
    this.data = data;
    this.views = data.detail.views;
    this.shows = {python: true, everyHost: false};
    this.inspector = el('aside', {class: 'inspector', 'aria-live': 'polite'});
    this.caption = el('div');
    this.chooser = choice('Step', this.views.map((view) => [view, this.titleOf(view)]), null, (view) => this.open(view));
    this.search = searchBox('Find in the timeline', (text) => this.light(text && ((name) => name.toLowerCase().includes(text))));
    this.search.addEventListener('keydown', (event) => event.key === 'Enter' && this.selectNextLit());
    const has = (test) => this.views.some((view) => view.tracks.some(test));
    const toggle = (title, key) => checkbox(title, this.shows[key], (on) => ((this.shows[key] = on), this.layOut()));
    this.node = el('div', null,
      toolbar(this.chooser, this.zoomButtons(), this.search,
              has((track) => track.lanes.some((lane) => lane.kind === 'python')) && toggle('Python', 'python'),
              has((track, index) => index > 0) && toggle('Every rank’s host', 'everyHost'), this.range),
      el('div', {class: 'timeline'}, el('div', null, this.canvas, this.caption), this.inspector));
  }

  titleOf(view) {
    const {step, trace} = view.tracks[0];
    const stage = view.stage === 'other' ? 'step' : view.stage;
    const title = step == null ? 'Whole recording' : capital(view.kind === 'only' ? stage : `${view.kind} ${stage}`);
    const server = this.data.servers.length > 1 ? ` on server ${this.data.servers[this.data.traces[trace].server].name}` : '';
    const twin = this.viewsOfServer(trace).some((other) => other !== view && other.stage === view.stage && other.kind === view.kind);
    return twin ? `${title}${server}, trace ${trace + 1}` : title + server;
  }

  viewsOfServer(trace) {
    return this.views.filter(({tracks}) => this.data.traces[tracks[0].trace].server === this.data.traces[trace].server);
  }

  // The typical step of a stage, on whichever rank of the trace's server.
  openStage(trace, stage) {
    const views = this.viewsOfServer(trace);
    const own = views.filter((view) => view.stage === stage);
    const view = own.find(({tracks}) => tracks.some((track) => track.trace === trace)) ?? own[0] ??
      (views.includes(this.view) ? this.view : views[0]) ?? this.view ?? this.views[0];
    if (view !== this.view) this.open(view);
  }

  open(view) {
    this.view = view;
    this.chooser.show(view);
    const [first, last] = [smallest(view.tracks.map((track) => track.from)), largest(view.tracks.map((track) => track.to))];
    const margin = Math.max((last - first) / 100, NARROWEST_VIEW);
    this.limits = [first - margin, last + margin];
    this.layOut();
    this.reset();
    const fills = new Set();
    for (const row of this.layout.rows) for (const bar of row.bars) fills.add(bar.fill);
    const keys = (names) => names.filter((name) => fills.has(name)).map((name) => keyed(name));
    const dropped = sum(view.tracks.map((track) => track.dropped));
    const lead = view.tracks[0];
    refill(this.caption, legend(keys(this.data.detail.categories)),
      CAUSES.some((cause) => fills.has(cause)) && legend(el('b', null, 'Gaps'), keys(CAUSES)),
      note(view.kind !== 'only' && `Step ${lead.step} has a period of ${duration(lead.period_ns)}; the stage’s period is ${duration(view.stage_period_ns)}. `,
           view.tracks.slice(1).some((track) => track.aligned) && 'Ranks are aligned by the ends of their collectives. ',
           view.other_ranks > 0 && `${counted(view.other_ranks, 'more rank')} could not be shown for this step. `,
           dropped > 0 && `${counted(dropped, 'short event')} were merged or left out. `,
           (dropped > 0 || view.other_ranks > 0) && ['To see everything, use ', code('stepscope export --to perfetto'), '.']));
  }

  layOut() {
    this.layout = layOutTimeline(this.data, this.view, this.shows);
    this.select(null);
  }

  paint() {
    new TimelinePainter(this).paint();
  }

  selectedInterval() {
    return this.selected?.bar;
  }

  select(selected) {
    this.selected = selected;
    refill(this.inspector, selected ? inspect(this.data.detail, selected) : timelineHelp());
    const bar = selected?.bar;
    if (bar && (bar.end < this.from || bar.start > this.to)) this.pan((bar.start - this.from) / (this.to - this.from) - 0.5);
    this.repaint();
  }

  // Dims the bars none of whose names pass `test`.
  light(test) {
    const known = new Map();
    const passes = ({name, origin}) =>
      (origin ? [origin.name, origin.label, origin.category, origin.module, origin.location] : [name]).some(test);
    this.lit = !test ? null : (bar) => {
      const key = bar.origin ?? bar.name;
      if (!known.has(key)) known.set(key, passes(bar));
      return known.get(key);
    };
    this.repaint();
  }

  // Of the shown rank, or of all, in order of time.
  barsWhere(test, everyRank) {
    return this.layout.rows.filter((row) => everyRank || row.band === this.layout.bands[0])
      .flatMap((row) => row.bars.filter(test).map((bar) => ({row, bar}))).sort((a, b) => a.bar.start - b.bar.start);
  }

  selectNextLit() {
    const found = this.lit ? this.barsWhere(this.lit, true) : [];
    const at = found.findIndex(({bar}) => bar === this.selected?.bar);
    if (found.length > 0) this.select(found[(at + 1) % found.length]);
  }

  // Goes to the longest gap or kernel that a finding is about.
  showEvidence({kind, kernels}) {
    // The page's copy of a long name has lost its middle.
    const same = (name, kernel) => name === kernel || (name.length > 500 && kernel.startsWith(name.slice(0, 250)) && kernel.endsWith(name.slice(-250)));
    this.search.value = '';
    this.light(null);
    const isAbout = (bar) => (bar.origin ? !bar.faint && kernels.some((kernel) => same(bar.origin.name, kernel)) : bar.fill === kind);
    const length = ({bar}) => bar.end - bar.start;
    const [longest] = this.barsWhere(isAbout).sort((a, b) => length(b) - length(a));
    this.select(longest ?? null);
    if (longest) this.fit(longest.bar, longest.bar.origin ? 4 : 1);
    else this.reset();
  }

  nearest(row, time) {
    const at = barAfter(row.bars, time);
    const distance = (bar) => (bar ? Math.max(bar.start - time, time - bar.end, 0) : Infinity);
    const bar = distance(row.bars[at]) <= distance(row.bars[at - 1]) ? row.bars[at] : row.bars[at - 1];
    return {row, bar, distance: distance(bar)};
  }

  itemAt(event) {
    const y = event.clientY - this.canvas.getBoundingClientRect().top;
    const row = this.layout.rows.find(({top, height}) => y >= top && y <= top + height + 1);
    const time = this.timeAt(event);
    const found = row && time >= this.from ? this.nearest(row, time) : null;
    return found?.distance <= (3 * (this.to - this.from)) / this.canvas.clientWidth ? found : null;
  }

  step(across, down) {
    const {rows} = this.layout;
    if (rows.length === 0) return;
    if (!this.selected) {
      return this.select(this.nearest(rows.find((row) => row.lane.kind === 'stream') ?? rows[0], Math.max(this.from, 0)));
    }
    const {row, bar} = this.selected;
    if (across) return this.select({row, bar: row.bars[row.bars.indexOf(bar) + across] ?? bar});
    const time = (Math.max(bar.start, this.from) + Math.min(bar.end, this.to)) / 2;
    this.select(this.nearest(rows[rows.indexOf(row) + down] ?? row, time));
  }

  tipAt(event) {
    const bar = this.itemAt(event)?.bar;
    return bar && [bar.name, duration(bar.end - bar.start) + (bar.origin ? `, ${words(bar.fill)}` : ''), bar.origin?.location];
  }
}
