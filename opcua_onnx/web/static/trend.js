// A card's small trends: one sample a second, the newest at the right. A gap is a time without a value.

import { h } from "./dom.js";
import { span } from "./parts.js";

const WIDTH = 600;
const HEIGHT = 60;
export const [BAD, UNCERTAIN, IDLE] = [0, 64, 128];
const SHORTEST = 30; // seconds across the plot, just after a start

export function unpack(text) {
  return new Float64Array(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

export const across = (quality) => span(Math.max(SHORTEST, quality.length));

export function trend(output, quality) {
  const values = unpack(output.values);
  const step = WIDTH / (Math.max(SHORTEST, values.length) - 1);
  const x = (index) => (WIDTH - (values.length - 1 - index) * step).toFixed(1);
  const [low, high] = scale(output, values);
  // Halved, since the difference of two doubles may overflow.
  const y = (value) => (HEIGHT - 3 - ((value / 2 - low / 2) / (high / 2 - low / 2)) * (HEIGHT - 6)).toFixed(1);

  let line = "";
  let area = "";
  for (const [first, last] of stretches(values, Number.isFinite)) {
    let points = `M${x(first)} ${y(values[first])}h0`;
    for (let index = first + 1; index <= last; index++) {
      points += output.steps ? `H${x(index)}V${y(values[index])}` : `L${x(index)} ${y(values[index])}`;
    }
    line += points;
    area += `${points}V${HEIGHT}H${x(first)}z`;
  }
  const bands = (level) =>
    stretches(quality, (value) => value === level).map(([first, last]) => [x(first - 0.5), x(last + 0.5)]);
  const shade = (level) => bands(level).map(([left, right]) => `M${left} 0H${right}V${HEIGHT}H${left}z`).join("");
  const uncertain = bands(UNCERTAIN).map(([left, right]) => `M${left} ${HEIGHT - 1}H${right}`);
  const [bottom, top] = output.steps ? [output.steps[0], output.steps.at(-1)] : [number(low), number(high)];
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img" };
  return h(
    "div.trend",
    h(
      "svg",
      { ...frame, "aria-label": `Trend of ${output.name}` },
      h("path.area", { d: area }),
      h("path.was-bad", { d: shade(BAD) }),
      h("path.was-idle", { d: shade(IDLE) }),
      output.limits.map(({ value }) => h("path.limit", { d: `M0 ${y(value)}H${WIDTH}` })),
      h("path.was-uncertain", { d: uncertain.join("") }),
      h("path.line", { d: line }),
    ),
    h("div.scale", (line || output.steps) && [h("span", top), h("span", bottom)]),
  );
}

export function stretches(values, holds) {
  const found = [];
  values.forEach((value, index) => {
    if (!holds(value)) return;
    if (found.at(-1)?.[1] === index - 1) found.at(-1)[1] = index;
    else found.push([index, index]);
  });
  return found;
}

// Round ends around the values and the limits. A tenth of the range is the least shown, so that noise does not look like news.
export function scale(output, values) {
  if (output.steps) return [0, Math.max(1, output.steps.length - 1)];
  const known = [...values, ...output.limits.map(({ value }) => value)].filter(Number.isFinite);
  if (!known.length) return [0, 1];
  const [least, most] = [Math.min(...known), Math.max(...known)];
  const [floor, ceiling] = output.range ?? [-Infinity, Infinity];
  const narrowest = output.range ? (ceiling - floor) / 10 : least === most ? Math.abs(most) / 10 || 1 : 0;
  const width = Math.max(most - least, narrowest, Math.abs(most) * 1e-9);
  const low = Math.min(least, Math.max(floor, Math.min((least + most - width) / 2, ceiling - width)));
  const unit = 10 ** Math.floor(Math.log10(width));
  const rounded = [Math.floor(low / unit) * unit, Math.ceil(Math.max(most, low + width) / unit) * unit];
  return rounded.every(Number.isFinite) ? rounded : [least, most];
}

export function number(value, digits = 12) {
  const short = Number(value.toPrecision(digits));
  return short && (Math.abs(short) >= 1e7 || Math.abs(short) < 1e-4) ? short.toExponential() : String(short);
}
