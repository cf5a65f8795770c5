// The small pieces that the views share.

import { h } from "./dom.js";

// Each grade has its own outline and sign, so that colour is never the only cue.
const CIRCLE = "M10 1a9 9 0 1 0 0 18a9 9 0 1 0 0-18z";
const SHAPES = {
  Good: [CIRCLE, "M5.8 10.3l2.9 2.9l5.5-6"],
  Uncertain: ["M10 1L20 18.5H0z", "M10 7.5v4.5M10 15.4v.1"],
  Bad: ["M6.2 1h7.6L19 6.2v7.6L13.8 19H6.2L1 13.8V6.2z", "M6.8 6.8l6.4 6.4M13.2 6.8l-6.4 6.4"],
  Stale: ["M10 0L20 10L10 20L0 10z", "M10 5.8V10.5h3.2"],
  Unknown: ["M2 2h16v16H2z", "M7.4 7.8a2.6 2.4 0 1 1 3.6 2.2q-1 .5-1 1.5M10 14.8v.1"],
  Idle: [CIRCLE, "M7.8 6.8v6.4M12.2 6.8v6.4"],
  Warning: ["M10 0L20 10L10 20L0 10z", "M10 5.6v5M10 14v.1"],
  Alarm: ["M10 .5a6.5 6.5 0 0 0-6.5 6.5v5L1 16.5h6a3 3 0 0 0 6 0h6L16.5 12V7A6.5 6.5 0 0 0 10 .5z", "M10 5v4.5M10 12.8v.1"],
  Note: [CIRCLE, "M10 9.5v5M10 5.8v.1"],
};

export function icon(grade) {
  const [outline, sign] = SHAPES[grade];
  const attributes = { viewBox: "0 0 20 20", role: "img", "aria-label": grade };
  return h(`svg.icon.${grade}`, attributes, h("path.outline", { d: outline }), h("path.sign", { d: sign }));
}

export const badge = (grade, words = grade) => h(`span.badge.${grade}`, icon(grade), words);

export const isFaulty = ({ grade }) => grade === "Bad" || grade === "Uncertain";

export const alarmText = ({ name, message }) => (message ? `${message} (${name})` : name);

export const alarmState = (alarm) => `${alarm.active ? "Active" : "Cleared"}, ${alarm.unacknowledged ? "unacknowledged" : "acknowledged"}`;

export const count = (number) => number.toLocaleString("en");

export function span(seconds) {
  for (const [unit, length] of [["d", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= 2 * length) return `${Math.floor(seconds / length)} ${unit}`;
  }
  return `${Math.floor(seconds)} s`;
}

export const ago = (seconds) => `${seconds < 10 ? `${seconds.toFixed(1)} s` : span(seconds)} ago`;

// In the browser's time zone, and with the date unless it is today's.
export function moment(milliseconds) {
  const date = new Date(milliseconds);
  const two = (number) => String(number).padStart(2, "0");
  const day = `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())} `;
  return (date.toDateString() === new Date().toDateString() ? "" : day) + date.toTimeString().slice(0, 8);
}
