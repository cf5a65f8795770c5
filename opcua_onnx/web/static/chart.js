// One trend of a model's own view, drawn by uPlot. Each step is a bar from its lowest value to its highest.

import { h, patch } from "./dom.js";
import { moment } from "./parts.js";
import { number, scale, stretches } from "./trend.js";
import uPlot from "./uplot/uPlot.esm.js";

const FONT = '12px "Segoe UI", -apple-system, Roboto, "Liberation Sans", sans-serif';
const DAY = 86_400_000;
// By the letter of a step's state: its name, its colour, and how strongly it is shaded.
const STATES = { B: ["Bad", "bad", 0.25], U: ["Uncertain", "uncertain", 0.22], I: ["Idle", "idle", 0.22], N: ["Not recorded", "minor", 0.3] };

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

export class Chart {
  // `zoom` is given the ends of a range that has been dragged over.
  constructor(element, series, zoom) {
    Object.assign(this, { element, series, trend: null, range: [0, 1] });
    this.readout = element.parentNode.querySelector(".readout");
    const line = { stroke: () => colour("plot"), width: 1.5, points: { show: false } };
    const axis = { stroke: () => colour("minor"), font: FONT, grid: { stroke: () => colour("rule"), width: 1 }, ticks: { show: false } };
    const { steps } = series;
    const values = steps
      ? { splits: () => [...steps.keys()].filter((at) => at % Math.ceil(steps.length / 6) === 0), values: (_, at) => at.map((each) => steps[each].slice(0, 9)) }
      : { values: (_, at) => at.map((each) => number(each)), space: 28 };
    const options = {
      ...this.size(),
      ms: 1,
      padding: [10, 18, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { setScale: false, dist: 6 } },
      scales: { x: { range: () => this.range }, y: { range: () => this.ends() } },
      axes: [{ ...axis, size: 26, space: 64, values: times }, { ...axis, size: 64, ...values }],
      series: [{}, line, line],
      bands: [{ series: [1, 2], fill: () => colour("plot") }],
      hooks: {
        drawClear: [() => this.shade()],
        draw: [() => this.drawLimits()],
        setCursor: [() => this.read()],
        setSelect: [({ select: { left, width } }) => width && zoom(...[left, left + width].map((x) => this.plot.posToVal(x, "x")))],
      },
    };
    const plot = (this.plot = new uPlot(options, [[], [], []], element));
    const follow = (event) => event.pointerType !== "mouse" && plot.setCursor({ left: event.offsetX, top: event.offsetY });
    for (const kind of ["pointerdown", "pointermove"]) plot.over.addEventListener(kind, follow);
    this.observer = new ResizeObserver(() => element.clientWidth && plot.setSize(this.size()));
    this.observer.observe(element);
  }

  close() {
    this.observer.disconnect();
    this.plot.destroy();
  }

  size() {
    return { width: this.element.clientWidth, height: this.element.clientHeight };
  }

  // With no trend, it is left empty.
  show(series, trend, range) {
    Object.assign(this, { series, trend, range });
    const twice = (values = []) => values.flatMap((value) => [value, value]);
    const x = trend?.last.flatMap((_, step) => [trend.times[step], trend.times[step + 1] - 0.01]) ?? [];
    if (!trend) this.plot.setSelect({ width: 0, height: 0 }, false);
    this.plot.setData([x, twice(trend?.high), twice(trend?.low)]);
    this.read();
  }

  ends() {
    const [low, high] = scale(this.series, this.trend ? [...this.trend.low, ...this.trend.high] : []);
    const margin = (high / 2 - low / 2) / (this.series.steps ? 4 : 15);
    return [low - margin, high + margin];
  }

  shade() {
    if (!this.trend) return;
    const { ctx, bbox } = this.plot;
    const x = (step) => Math.max(bbox.left, Math.min(bbox.left + bbox.width, this.plot.valToPos(this.trend.times[step], "x", true)));
    ctx.save();
    for (const [letter, [, name, strength]] of Object.entries(STATES)) {
      Object.assign(ctx, { fillStyle: letter === "N" ? hatching(ctx, colour(name)) : colour(name), globalAlpha: strength });
      for (const [first, last] of stretches([...this.trend.states], (state) => state === letter)) {
        const width = Math.max(x(last + 1) - x(first), 2 * uPlot.pxRatio); // the briefest fault must still be seen
        ctx.fillRect(x(last + 1) - width, bbox.top, width, bbox.height);
      }
    }
    ctx.restore();
  }

  drawLimits() {
    const { ctx, bbox } = this.plot;
    ctx.save();
    Object.assign(ctx, { strokeStyle: colour("alarm"), lineWidth: 1.5 * uPlot.pxRatio });
    ctx.setLineDash([6 * uPlot.pxRatio, 4 * uPlot.pxRatio]);
    ctx.beginPath();
    for (const { value } of this.series.limits) {
      const y = this.plot.valToPos(value, "y", true);
      ctx.moveTo(bbox.left, y);
      ctx.lineTo(bbox.left + bbox.width, y);
    }
    ctx.stroke();
    ctx.restore();
  }

  // The time and the value under the pointer.
  read() {
    const { trend, series, plot } = this;
    const time = trend && plot.cursor.left >= 0 ? plot.posToVal(plot.cursor.left, "x") : NaN;
    const step = trend ? trend.times.findLastIndex((start) => start <= time) : -1;
    if (step < 0 || step >= trend.last.length) return patch(this.readout, []);
    const text = (value) => series.steps?.[value] ?? number(value, 5);
    const [low, high] = [trend.low[step], trend.high[step]];
    const [start, end] = trend.times.slice(step, step + 2);
    const isBrief = end - start <= 1500 && trend.last[step] !== null;
    const value = low === null ? "no value" : isBrief || text(low) === text(high) ? text(trend.last[step] ?? low) : `${text(low)} to ${text(high)}`;
    const state = STATES[trend.states[step]]?.[0];
    const when = moment(start) + (end - start > 1500 ? ` to ${moment(end).slice(-8)}` : "");
    patch(this.readout, [h("b", value), low !== null && h("span.unit", series.unit), state && h("span.was", state), h("time", when)]);
  }
}

function hatching(ctx, strokeStyle) {
  const side = Math.round(8 * uPlot.pxRatio);
  const tile = Object.assign(document.createElement("canvas"), { width: side, height: side });
  Object.assign(tile.getContext("2d"), { strokeStyle }).stroke(new Path2D(`M0 ${side}L${side} 0`));
  return ctx.createPattern(tile, "repeat");
}

function times(_plot, ticks, _axis, _space, apart) {
  return ticks.map((tick) => {
    const date = new Date(tick);
    const clock = date.toTimeString().slice(0, apart < 60_000 ? 8 : 5);
    return apart >= DAY || clock === "00:00" ? date.toLocaleDateString("en-GB", { day: "numeric", month: "short" }) : clock;
  });
}
