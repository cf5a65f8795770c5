// A model's own view: its trends and its journal, over the range that the address names.

import { ask, link, place } from "./address.js";
import { Chart } from "./chart.js";
import { h, patch } from "./dom.js";
import { count, icon, moment, span } from "./parts.js";
import { number } from "./trend.js";

const RANGES = { "5 min": 300, "1 h": 3600, "8 h": 8 * 3600, "24 h": 86400, "7 d": 7 * 86400, "30 d": 30 * 86400 };
const [SHORTEST, USUAL, LONGEST] = [5, 300, 366 * 86400];
const WAIT_MS = 30_000;

const root = document.getElementById("past");
const charts = new Map(); // by path
let view = null; // what is asked for, and what has come
let now = 0; // by the server's clock
let loading = false;

// Called at each poll. With no model, it lets go of everything.
export function showPast(model, time) {
  const asked = place();
  const seconds = Math.min(Math.max(Math.round(asked.range) || USUAL, SHORTEST), LONGEST);
  const until = Math.max(0, Math.round(asked.until) || 0);
  now = time;
  if (view?.model !== model) close([...charts.keys()]);
  if (view?.model !== model || view.seconds !== seconds || view.until !== until) {
    const overview = view?.model === model && view.overview ? { ...view.overview, journal: null } : null;
    view = { model, seconds, until, overview, loaded: new Map(), error: "" };
    for (const chart of charts.values()) chart.show(chart.series, null, range(view));
  }
  draw();
  load();
}

function close(paths) {
  for (const path of paths) {
    charts.get(path).close();
    charts.delete(path);
  }
}

function range({ seconds, until, overview }) {
  if (overview && !overview.recorded) return [now - USUAL * 1000, now];
  const end = Math.min(until || now, now);
  return [Math.max(0, end - seconds * 1000), end];
}

// One request at a time, only for the trends near the screen, and again only once the range has moved by a step.
async function load() {
  if (loading || !view.model) return;
  const mine = view;
  const [start, end] = range(mine);
  const pause = end < now ? 60_000 : Math.min(Math.max((end - start) / 600, 500), 60_000);
  const isDue = (key) => view === mine && !(Math.abs(now - mine.loaded.get(key)) < pause);
  const get = async (route, key, more) => {
    const [since, until] = range(mine);
    const answer = await ask(route, { model: mine.model, since, until, ...more }, WAIT_MS);
    mine.loaded.set(key, now);
    mine.error = "";
    return [answer, [since, until]];
  };
  loading = true;
  try {
    if (isDue("")) [mine.overview] = await get("past.json", "");
    draw();
    for (const series of mine.overview?.series ?? []) {
      const chart = charts.get(series.path);
      const top = chart?.element.getBoundingClientRect().top;
      if (!isDue(series.path) || !(top > -innerHeight && top < 2 * innerHeight)) continue;
      const answer = await get("trend.json", series.path, { path: series.path });
      if (view === mine && charts.get(series.path) === chart) chart.show(series, ...answer);
      draw();
    }
  } catch (error) {
    mine.error = error.status ? error.message : "The server does not answer.";
    draw();
  }
  loading = false;
  if (view !== mine) load();
}

function draw() {
  const { model, overview, error, loaded } = view;
  patch(root, [
    model && h("div.panel.trends", tools(), error ? h("p.notice.Bad", icon("Bad"), error) : null, overview && trends(overview, loaded)),
    model && overview && journal(overview),
  ].filter(Boolean));
  close([...charts].filter(([, chart]) => !chart.element.isConnected).map(([path]) => path));
  root.querySelectorAll(".chart").forEach((element, index) => {
    const series = overview.series[index];
    if (!charts.has(series.path)) charts.set(series.path, new Chart(element, series, zoom));
  });
}

const between = (since, until) => link({ model: view.model, range: Math.round((until - since) / 1000), until: until < now && Math.round(until) });

function zoom(since, until) {
  if (view.overview.recorded) location.hash = between(since, until);
}

function tools() {
  const { model, seconds, until, overview } = view;
  if (!overview) return h("h2", "Trends");
  if (!overview.recorded) {
    const advice = ["History is off, so this is only the last five minutes. To keep 30 days, add ", h("code", "history: {}"), " under "];
    return [h("h2", "Trends"), h("p.notice.Note", icon("Note"), h("span", advice, h("code", "server"), " in the configuration, and restart."))];
  }
  const [start, end] = range(view);
  const choice = (words, href, isCurrent) => h("a", { href, "aria-current": Boolean(isCurrent) }, words);
  return [
    h(
      "div.tools",
      h("h2", "Trends"),
      h("nav.choices", { "aria-label": "Range" }, Object.entries(RANGES).map(([words, length]) => choice(words, link({ model, range: length, until }), length === seconds))),
      h(
        "nav.choices",
        { "aria-label": "Time" },
        choice("Earlier", between(2 * start - end, start)),
        choice("Later", between(end, 2 * end - start)),
        choice("Now", link({ model, range: seconds }), !until),
      ),
    ),
    h("p.minor", `${moment(start)} to ${until ? moment(end) : "now"}. Point at a trend or touch it for its values.`, h("span.mouse", " Drag to zoom in.")),
  ];
}

function trends({ series }, loaded) {
  const figure = (each) =>
    h(
      "figure",
      { "data-key": JSON.stringify([view.model, each.path, each.steps]), "data-series": each.path, "aria-busy": !loaded.has(each.path) },
      h(
        "figcaption",
        h("b", each.name),
        h("span.unit", each.unit),
        each.limits.map(({ name, value }) => h("span.legend", h("i.limit"), `${name} at ${number(value, 6)}`)),
        h("span.readout", { "data-own": "" }),
      ),
      h("div.chart", { "data-own": "", role: "img", "aria-label": `Trend of ${each.name}` }),
    );
  const key = [["bad", "Bad"], ["doubtful", "Uncertain"], ["idle", "Idle"], ["unrecorded", "Not recorded"]];
  if (!series.length) return h("p.empty", "This model has no number, Boolean or label to draw.");
  return [series.map(figure), h("p.legend", key.map(([kind, words]) => h("span", h(`i.was-${kind}`), words)))];
}

function journal({ journal: lines, recorded, more }) {
  const line = ({ grade, title, text, times, start, end }) => {
    const length = (end ?? now) - start;
    const margin = Math.max(length / 2, 30_000);
    const lasted = end === null ? `for ${span(length / 1000)} so far` : length > 0 && `for ${length < 1000 ? "under 1 s" : span(length / 1000)}`;
    const extent = [times > 1 && `${count(times)} times`, lasted].filter(Boolean).join(", on and off ");
    const when = h("time", moment(start));
    return h(
      "li",
      recorded ? h("a", { href: between(start - margin, start + length + margin), title: "Show this time" }, when) : when,
      icon(grade),
      h("div", h("b", title), extent ? ` (${extent})` : null, h("div.minor", text)),
    );
  };
  return h(
    "div.panel.events.journal",
    h("h2", recorded ? "Faults, alarms and swaps in this range" : "Recent events"),
    lines?.length ? h("ul", lines.map(line)) : h("p.empty", lines ? "There were none." : "Loading…"),
    more && h("p.minor", "There are earlier ones. Choose a shorter range to see them."),
  );
}

addEventListener("scroll", () => view && load(), { passive: true });
