// The timeline's controls: choosing a step, zooming, selecting and searching.

const NARROWEST_VIEW = 200;  // Nanoseconds.

class Timeline {
  constructor(data) {
    this.data = data;
    this.views = data.detail.views;
    this.shows = {python: true, everyHost: false};
    this.canvas = el('canvas', {tabindex: 0, role: 'application',
                                'aria-label': 'Timeline. Arrow keys select, W and S zoom, A and D pan.'});
    this.inspector = el('aside', {class: 'inspector', 'aria-live': 'polite'});
    this.caption = el('div');
    this.range = el('output', {class: 'note', 'aria-live': 'off'});
    this.chooser = choice('Step', this.views.map((view) => [view, this.titleOf(view)]), null, (view) => this.open(view));
    this.search = searchBox('Find in the timeline', (text) => this.light(text && ((name) => name.toLowerCase().includes(text))));
    this.search.addEventListener('keydown', (event) => event.key === 'Enter' && this.selectNextLit());
    const has = (test) => this.views.some((view) => view.tracks.some(test));
    const toggle = (title, key) => checkbox(title, this.shows[key], (on) => ((this.shows[key] = on), this.layOut()));
    this.node = el('div', null,
      toolbar(this.chooser,
              el('div', {class: 'choice'}, button('+', () => this.zoom(0.5), {'aria-label': 'Zoom in'}),
                 button('−', () => this.zoom(2), {'aria-label': 'Zoom out'}), button('Reset', () => this.reset())),
              this.search,
              has((track) => track.lanes.some((lane) => lane.kind === 'python')) && toggle('Python', 'python'),
              has((track, index) => index > 0) && toggle('Every rank’s host', 'everyHost'), this.range),
      el('div', {class: 'timeline'}, el('div', null, this.canvas, this.caption), this.inspector));
    this.listen();
    new ResizeObserver(() => this.repaint()).observe(this.node);
    addEventListener('themechange', () => this.repaint());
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

  repaint() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      if (this.canvas.clientWidth > GUTTER) new TimelinePainter(this.canvas, this).paint();
    });
  }

  show(from, to) {
    const [first, last] = this.limits;
    const length = clamp(to - from, NARROWEST_VIEW, last - first);
    this.from = clamp((from + to - length) / 2, first, last - length);
    this.to = this.from + length;
    this.range.value = `${duration(length)} in view`;
    this.repaint();
  }

  reset() {
    this.show(...this.limits);
  }

  pan(share) {
    const shift = (this.to - this.from) * share;
    this.show(this.from + shift, this.to + shift);
  }

  // About `time`; by default about the selection, if that is in view.
  zoom(factor, time) {
    const middle = this.selected && (this.selected.bar.start + this.selected.bar.end) / 2;
    time ??= this.selected && middle > this.from && middle < this.to ? middle : (this.from + this.to) / 2;
    factor = Math.max(factor, NARROWEST_VIEW / (this.to - this.from));
    this.show(time - (time - this.from) * factor, time + (this.to - time) * factor);
  }

  // With so many of its lengths on each side.
  fit({start, end}, margins = 0.25) {
    this.show(start - (end - start) * margins, end + (end - start) * margins);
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

  timeAt(event) {
    const box = this.canvas.getBoundingClientRect();
    return this.from + ((event.clientX - box.left - GUTTER) / (box.width - GUTTER)) * (this.to - this.from);
  }

  nearest(row, time) {
    const at = barAfter(row.bars, time);
    const distance = (bar) => (bar ? Math.max(bar.start - time, time - bar.end, 0) : Infinity);
    const bar = distance(row.bars[at]) <= distance(row.bars[at - 1]) ? row.bars[at] : row.bars[at - 1];
    return {row, bar, distance: distance(bar)};
  }

  barAt(event) {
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

  listen() {
    const [zoomIn, zoomOut] = [() => this.zoom(1 / 1.5), () => this.zoom(1.5)];
    const keys = new Map(Object.entries({
      w: zoomIn, '+': zoomIn, '=': zoomIn, s: zoomOut, '-': zoomOut, a: () => this.pan(-0.2), d: () => this.pan(0.2),
      0: () => this.reset(), f: () => this.selected && this.fit(this.selected.bar), escape: () => this.select(null),
      arrowleft: () => this.step(-1, 0), arrowright: () => this.step(1, 0),
      arrowup: () => this.step(0, -1), arrowdown: () => this.step(0, 1),
    }));
    let drag = null;
    fill(this.canvas, {
      onkeydown: (event) => {
        const act = !event.ctrlKey && !event.metaKey && !event.altKey && keys.get(event.key.toLowerCase());
        if (!act) return;
        event.preventDefault();
        act();
      },
      onwheel: (event) => {
        const zooms = event.ctrlKey || event.metaKey;
        if (!zooms && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;  // The page scrolls.
        event.preventDefault();
        if (zooms) this.zoom(Math.exp(clamp(event.deltaY, -40, 40) / 100), this.timeAt(event));
        else this.pan(event.deltaX / this.canvas.clientWidth);
      },
      onpointerdown: (event) => {
        if (event.button !== 0) return;
        drag = {x: event.clientX, moved: false};
        this.canvas.setPointerCapture(event.pointerId);
      },
      onpointermove: (event) => {
        if (drag && (drag.moved ||= Math.abs(event.clientX - drag.x) > 3)) {
          this.pan((drag.x - event.clientX) / (this.canvas.clientWidth - GUTTER));
          drag.x = event.clientX;
        }
        const bar = drag ? null : this.barAt(event)?.bar;
        showTip(event, bar && [bar.name, duration(bar.end - bar.start) + (bar.origin ? `, ${words(bar.fill)}` : ''), bar.origin?.location]);
      },
      onpointerup: (event) => {
        if (drag && !drag.moved) this.select(this.barAt(event));
        drag = null;
      },
      onpointercancel: () => (drag = null),
      onpointerleave: () => showTip(),
      ondblclick: () => this.selected && this.fit(this.selected.bar),
    }, []);
  }
}
