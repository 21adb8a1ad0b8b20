// Plots of values at even steps, as lines, or as stacked bars or areas. The pointer or the arrow keys show one
// step's values, and a table has them all.

import { fill, h, patch, svg } from "./dom.js";
import { table } from "./table.js";

const HEIGHT = 190;
const MARGIN = { top: 10, right: 8, bottom: 24, left: 52 };
const LABEL_WIDTH = 96;
const WIDEST_BAR = 56;
const N_COLOURS = 6;

/** Round values from 0 to at least `most`. */
function makeTicks(most, leastStep) {
  const rough = Math.max(most / 4, leastStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  return Array.from({ length: Math.max(Math.ceil(most / step), 1) + 1 }, (_, index) => index * step);
}

function makeScale({ labels, series }, width, { marks, leastStep = 1 }) {
  const at = (index) => series.map(({ values }) => values[index] ?? 0);
  const tops = labels.map((_, index) => at(index).reduce((a, b) => (marks === "lines" ? Math.max(a, b) : a + b), 0));
  const ticks = makeTicks(Math.max(...tops), leastStep);
  const step = (width - MARGIN.left - MARGIN.right) / labels.length;
  const bottom = HEIGHT - MARGIN.bottom;
  const x = (index) => MARGIN.left + (index + 0.5) * step;
  return { width, ticks, step, bottom, x, y: (value) => bottom - (value / ticks.at(-1)) * (bottom - MARGIN.top) };
}

function drawAxes({ labels }, scale, format) {
  const every = Math.ceil(LABEL_WIDTH / scale.step);
  const last = Math.floor((scale.width - LABEL_WIDTH / 3 - MARGIN.left) / scale.step - 0.5);
  const rows = scale.ticks.map((tick) => [
    svg("line", { x1: MARGIN.left, x2: scale.width - MARGIN.right, y1: scale.y(tick), y2: scale.y(tick) }),
    svg("text", { x: MARGIN.left - 8, y: scale.y(tick) + 4, "text-anchor": "end" }, tick === 0 ? "0" : format(tick)),
  ]);
  const columns = labels.map(
    (label, index) =>
      index <= last &&
      (last - index) % every === 0 &&
      svg("text", { x: scale.x(index), y: HEIGHT - 5, "text-anchor": "middle" }, label),
  );
  return svg("g", { class: "axes" }, rows, columns);
}

function drawBars({ labels, series }, scale) {
  const width = Math.min(scale.step * 0.7, WIDEST_BAR);
  const tops = labels.map(() => 0);
  return series.map(({ values }, number) =>
    svg(
      "g",
      { class: `series-${number}` },
      values.map((value, index) => {
        tops[index] += value;
        const y = scale.y(tops[index]);
        return (
          value > 0 && svg("rect", { x: scale.x(index) - width / 2, y, width, height: scale.bottom - scale.y(value) })
        );
      }),
    ),
  );
}

function pointsOf(values, scale) {
  return values.flatMap((value, index) => (value === null ? [] : [[scale.x(index), scale.y(value)]]));
}

function drawAreas({ series }, scale) {
  let below = series[0]?.values.map((value) => (value === null ? null : 0));
  return series.map(({ values }, number) => {
    const above = values.map((value, index) => (value === null ? null : value + below[index]));
    const outline = [...pointsOf(above, scale), ...pointsOf(below, scale).toReversed()];
    below = above;
    return svg("polygon", { class: `series-${number}`, points: outline.join(" ") });
  });
}

/** A step without a value is bridged. The first series is on top. */
function drawLines({ series }, scale) {
  const draw = ({ values }, number) => {
    const points = pointsOf(values, scale);
    const dots = points.map(([cx, cy]) => svg("circle", { cx, cy, r: 2.5 }));
    return svg("g", { class: `series-${number}` }, svg("polyline", { points: points.join(" ") }), dots);
  };
  return series.map(draw).toReversed();
}

const MARKS = { bars: drawBars, areas: drawAreas, lines: drawLines };

/** Those for which there is no colour are added up. */
function foldSurplus(series) {
  if (series.length <= N_COLOURS) return series;
  const rest = series.slice(N_COLOURS - 1);
  const sumAt = (value, index) => (value === null ? null : rest.reduce((sum, { values }) => sum + values[index], 0));
  return [...series.slice(0, N_COLOURS - 1), { name: `${rest.length} others`, values: rest[0].values.map(sumAt) }];
}

function swatch(number) {
  return h("span", { class: `swatch series-${number}` });
}

function makeTable({ labels, series }, format) {
  const columns = series.map(({ name, values }) => ({
    title: name,
    class: "number",
    cell: (at) => format(values[at]),
  }));
  const grid = table([{ title: "When", cell: (at) => labels[at] }, ...columns], (at) => at, "No values.");
  grid.update([...labels.keys()].filter((at) => series.some(({ values }) => values[at] !== null)));
  return grid.element;
}

class Plot {
  #data = null;
  #scale = null;
  #chosen = null;
  #picture = svg("svg", { height: HEIGHT, role: "img", tabindex: 0 });
  #cursor = svg("line", { class: "cursor", y1: MARGIN.top, y2: HEIGHT - MARGIN.bottom });
  #tip = h("div", { class: "tip", role: "status", hidden: true });
  #note = h("p", { class: "empty" }, "Loading…");
  #caption = h("figcaption");
  #values = h("div");
  #details = h("details", { ontoggle: () => this.#drawTable() }, h("summary", {}, "Show as a table"), this.#values);

  constructor(style, signal) {
    this.style = style;
    const stage = h("div", { class: "stage" }, this.#picture, this.#note, this.#tip);
    this.element = h("figure", { class: "plot" }, this.#caption, stage, this.#details);

    this.#picture.addEventListener("pointermove", (event) => this.#point(event));
    this.#picture.addEventListener("keydown", (event) => this.#press(event));
    for (const type of ["pointerleave", "blur"]) this.#picture.addEventListener(type, () => this.#choose(null));
    const observer = new ResizeObserver(() => this.#draw());
    observer.observe(stage);
    signal.addEventListener("abort", () => observer.disconnect());
  }

  /** Takes {title, unit, format, labels, series: [{name, values}]}, with a value or null for each label. */
  update(given) {
    const data = { ...given, series: foldSurplus(given.series) };
    this.#data = data;
    const keys = data.series.map(({ name }, number) => h("span", { class: "key" }, swatch(number), name));
    patch(this.#caption, h("span", { class: "quiet" }, data.unit), h("span", { class: "legend" }, keys));
    this.#picture.ariaLabel = `${data.title}, ${data.labels[0]} to ${data.labels.at(-1)}. The arrow keys read its values.`;
    fill(this.#note, this.style.ifEmpty).hidden = data.series.some(({ values }) => values.some(Boolean));
    this.#draw();
    this.#drawTable();
  }

  #draw() {
    const width = this.element.clientWidth;
    if (!this.#data || width === 0) return;
    const scale = makeScale(this.#data, width, { ...this.style, ...this.#data });
    this.#scale = scale;
    const marks = MARKS[this.style.marks](this.#data, scale);
    fill(this.#picture, drawAxes(this.#data, scale, this.#data.format), this.#cursor, marks);
    this.#choose(this.#chosen);
  }

  #drawTable() {
    if (this.#details.open && this.#data) patch(this.#values, makeTable(this.#data, this.#data.format));
  }

  #point(event) {
    const x = event.clientX - this.#picture.getBoundingClientRect().left;
    if (this.#scale) this.#choose(Math.floor((x - MARGIN.left) / this.#scale.step));
  }

  #press(event) {
    const now = this.#chosen ?? Infinity;
    const moves = { ArrowLeft: now - 1, ArrowRight: now + 1, Home: 0, End: Infinity, Escape: null };
    if (!(event.key in moves) || !this.#scale) return;
    event.preventDefault();
    this.#choose(moves[event.key]);
  }

  #choose(wanted) {
    this.#tip.hidden = wanted === null;
    this.#cursor.classList.toggle("shown", wanted !== null);
    this.#chosen = wanted;
    if (wanted === null) return;

    const { labels, series, format, exact = format } = this.#data;
    const index = Math.max(0, Math.min(wanted, labels.length - 1));
    this.#chosen = index;
    const x = this.#scale.x(index);
    const rows = series.map(({ name, values }, number) =>
      h("div", {}, swatch(number), h("span", {}, name), h("b", {}, exact(values[index]))),
    );
    patch(this.#tip, h("strong", {}, labels[index]), rows);
    for (const end of ["x1", "x2"]) this.#cursor.setAttribute(end, x);
    const gap = Math.min(this.#scale.step, WIDEST_BAR) / 2 + 8;
    const left = x < this.#scale.width / 2 ? x + gap : x - gap - this.#tip.offsetWidth;
    this.#tip.style.left = `${Math.max(0, Math.min(left, this.#scale.width - this.#tip.offsetWidth))}px`;
  }
}

/** `style` is {marks, leastStep, ifEmpty}. The plot follows its width until `signal` aborts. */
export function plot(style, signal) {
  return new Plot(style, signal);
}
