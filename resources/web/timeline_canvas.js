// Lays out and paints one view of the timeline. Times are nanoseconds from the start of the shown rank's step.

const GUTTER = 112;
const LANE_TITLES = {ranges: 'Ranges', python: 'Python', operators: 'Operators', calls: 'Launches', idle: 'GPU idle'};

// The first bar of a row that ends after `time`.
function barAfter(bars, time) {
  let [low, high] = [0, bars.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (bars[middle].end > time) high = middle;
    else low = middle + 1;
  }
  return low;
}

// Returns the tracks' bands and their rows of bars, from the top.
function layOutTimeline(data, view, shows) {
  const [bands, rows] = [[], []];
  let y = RULER;
  view.tracks.forEach((track, index) => {
    const band = {track, top: y, rank: data.traces[track.trace].rank};
    const lanes = readLanes(data.detail, track);
    y += 22;
    for (const lane of lanes) {
      const onDevice = lane.kind === 'stream' || lane.kind === 'idle';
      if (!onDevice && ((index > 0 && !shows.everyHost) || (lane.kind === 'python' && !shows.python))) continue;
      const height = lane.kind === 'stream' ? 24 : lane.kind === 'idle' ? 18 : 16;
      lane.rows.forEach((bars, depth) => {
        const title = depth > 0 ? '' : (LANE_TITLES[lane.kind] ?? `Stream ${lane.title}`);
        rows.push({band, lane, bars, title, top: y, height: height - 1});
        y += height;
      });
      y += 4;
    }
    band.bottom = y += 4;
    bands.push(band);
  });
  return {bands, rows, height: y};
}

class TimelinePainter extends CanvasPainter {
  // `state` has layout, from, to, selected and lit(bar).
  constructor(state) {
    super(state, state.layout.height);
    this.state = state;
  }

  paint() {
    const {bands, rows} = this.state.layout;
    for (const band of bands) this.paintBand(band);
    this.paintRuler();
    for (const band of bands) this.paintBandTitle(band);
    for (const row of rows) this.paintRow(row);
    if (this.state.selected) this.paintSelection(this.state.selected);
  }

  paintBand({track, top, bottom}) {
    this.box(GUTTER, top + 20, this.x(track.from), bottom, this.theme('outside'));
    this.box(this.x(track.to), top + 20, this.width, bottom, this.theme('outside'));
    this.box(this.x(track.start), top + 20, this.x(track.end), bottom, this.theme('step'));
  }

  paintBandTitle({track, top, rank}) {
    this.context.fillStyle = this.theme('soft');
    this.context.fillRect(0, top, this.width, 20);
    this.text(`Rank ${rank}`, 8, top + 11, this.theme('text'), 700);
    const what = track.step == null ? 'whole recording' : `step ${track.step}`;
    const caveat = track.aligned ? '' : ' · clock not aligned, so placed by the start of its own step';
    this.text(`${what}, ${duration(track.period_ns)}${caveat}`, GUTTER, top + 11, this.theme('muted'));
  }

  // Bars narrower than a pixel share it: it takes the longest one's fill, as strongly as they cover it.
  paintRow({bars, lane, title, top, height}) {
    const {context, state} = this;
    this.text(title, 8, top + height / 2 + 1, this.theme('muted'));
    const plain = {colour: this.theme(`lane-${lane.kind}`), ink: this.theme('text')};
    const strength = (bar) => (state.lit ? (state.lit(bar) ? 1 : 0.15) : bar.faint ? 0.4 : 1);
    const styleOf = (bar) => (bar.fill ? fillOf(bar.fill) : plain);
    let [pixel, covered, longest, weight] = [0, 0, null, 0];
    const flush = () => {
      if (!longest) return;
      context.globalAlpha = state.lit?.(longest) ? 1 : strength(longest) * clamp(covered, 0.25, 1);
      this.box(pixel, top, pixel + 1, top + height, styleOf(longest).colour);
      [covered, longest, weight] = [0, null, 0];
    };
    context.font = `11px ${this.font}`;
    for (let i = barAfter(bars, state.from); i < bars.length && bars[i].start < state.to; ++i) {
      const bar = bars[i];
      const [left, right] = [Math.max(this.x(bar.start), GUTTER), Math.min(this.x(bar.end), this.width)];
      if (right - left < 1) {
        if (Math.floor(left) !== pixel) flush();
        pixel = Math.floor(left);
        covered += right - left;
        const own = right - left + (state.lit?.(bar) ? 1 : 0);
        if (own >= weight) [longest, weight] = [bar, own];
        continue;
      }
      context.globalAlpha = strength(bar);
      this.box(left, top, right - (right - left > 3 ? 0.7 : 0), top + height, canvasFill(context, styleOf(bar)));
      if (right - left > 30) this.paintLabel(bar.name, left, right, top + height / 2 + 1, styleOf(bar).ink ?? '#111');
    }
    flush();
    context.globalAlpha = 1;
  }

  paintLabel(name, left, right, y, ink) {
    const room = right - left - 7;
    // A frame's file and function say more than its folders.
    if (name.length * 6 > room) name = name.replace(/^nn\.Module: |^[^ <(]*\//, '');
    let text = name.slice(0, Math.ceil(room / 4));
    for (let width; text && (width = this.context.measureText(text).width) > room;) {
      text = text.slice(0, Math.min(text.length - 1, Math.floor((text.length * room) / width)));
    }
    this.context.fillStyle = ink;
    this.context.fillText(text.length < name.length ? `${text.slice(0, -1)}…` : text, left + 3, y);
  }

  paintSelection({row, bar}) {
    const {context} = this;
    context.beginPath();
    context.rect(GUTTER, RULER, this.width, this.state.layout.height);
    context.clip();
    context.strokeStyle = this.theme('text');
    const near = (time) => clamp(this.x(time), -1e5, 1e5);
    const outline = (place, item) =>
      context.strokeRect(near(item.start), place.top, Math.max(2, near(item.end) - near(item.start)), place.height);
    context.lineWidth = 2;
    outline(row, bar);
    const launch = launchOf(this.state.layout, row, bar);
    if (!launch) return;
    context.lineWidth = 1.25;
    outline(launch.row, launch.bar);
    context.beginPath();
    context.moveTo(near(launch.bar.start), launch.row.top + launch.row.height);
    context.lineTo(near(bar.start), row.top);
    context.stroke();
  }
}

// The call that launched a kernel, where it is on show.
function launchOf(layout, row, bar) {
  if (!bar.queued || bar.count > 1) return null;
  const time = bar.start - bar.queued;
  for (const other of layout.rows) {
    if (other.band !== row.band || other.lane.kind !== 'calls') continue;
    const call = other.bars[barAfter(other.bars, time)];
    if (call?.start === time) return {row: other, bar: call};
  }
  return null;
}
