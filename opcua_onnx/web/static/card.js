// One model in full.

import { ask, link } from "./address.js";
import { h, section } from "./dom.js";
import { ago, alarmState, alarmText, badge, count, icon, moment, span } from "./parts.js";
import { duration } from "./summary.js";
import { BAD, IDLE, UNCERTAIN, across, trend, unpack } from "./trend.js";

const NODES_MS = 10_000; // for which a list of NodeIds is kept, and waited for
const nodes = new Map(); // by model, for those whose section has been opened

// In the model's own view, which has larger trends beside it, a card is `alone`.
export function card(model, alone) {
  const quality = !alone && model.grade !== "Unknown" && unpack(model.quality);
  const plot = (each) => quality && each && trend(each, quality);
  const plotted = quality && (model.novelty || model.outputs.some((each) => each.trend));
  const href = link({ model: model.name });
  const key = `${alone} ${model.name}`;
  return h(
    `article.card.${model.grade}`,
    { "data-key": model.name, "data-model": model.name },
    h("div.head", h("h2", alone ? model.name : h("a", { href }, model.name)), badge(model.grade)),
    h("div.state", state(model)),
    model.alarms.map((alarm) => notice("Alarm", alarmText(alarm), alarmState(alarm))),
    model.disabledAlarms.map((name) => notice("Note", `The alarm ${name} is disabled.`)),
    model.warning ? notice("Warning", model.warning) : null,
    h("div.outputs", model.outputs.map((each) => output(each, plot(each.trend)))),
    quality && model.novelty && h("div.novelty", h("div.preview", "Novelty: above 1, the inputs are unlike the baseline"), plot(model.novelty)),
    h("div.axis", plotted && [h("span", `${across(quality)} ago`), legend(quality), h("span", "now")]),
    h("div.inputs", model.inputs.length > 0 && h("table", inputHeadings, h("tbody", model.inputs.map(input)))),
    model.windows.map(fill),
    model.groups.map(group),
    h("div.omitted", model.omitted > 0 && `${count(model.omitted)} more variables are not listed. The NodeIds below have them.`),
    figures(model),
    h(
      "div.foot",
      section(key, model.version ? `Version ${model.version.slice(0, 8)} and NodeIds` : "Version and NodeIds", () => [version(model), nodeIds(model)]),
      !alone && h("a.history", { href }, "History"),
    ),
  );
}

function state(model) {
  if (model.grade === "Unknown") return "There is no current status.";
  if (model.grade === "Good") return `Good for ${span(model.for)} · updated ${ago(model.updated)}`;
  if (model.grade === "Idle") return `Idle for ${span(model.for)}: ${model.reason}`;
  return [
    h("strong", model.meaning),
    h("div.reason", model.plainly || model.reason),
    model.lingers ? h("div.lingers", model.lingers) : null,
    h("div.code", `ErrorCode ${model.code}, ${model.error} · ${duration(model)}`),
  ];
}

const notice = (grade, text, aside) => h(`div.notice.${grade}`, icon(grade), h("div", text, aside && h("div.minor", aside)));

function output(each, plot) {
  const isArray = each.isArray && each.value !== null;
  return h(
    `div.output.${each.grade}`,
    { "data-output": each.name },
    h(
      "div.reading",
      h("span.name", { title: each.description }, each.name),
      each.value !== null && each.grade !== "Good" && badge(each.grade),
      each.value === null
        ? h("span.value.none", "no value")
        : h("span.value", { title: each.exact }, each.value, h("span.unit", isArray ? "" : each.unit)),
    ),
    isArray && h("div.preview", `${each.exact} ${each.unit}`),
    each.compared ? h("div.compared", each.compared) : null,
    plot,
  );
}

function legend(quality) {
  return h(
    "span.legend",
    quality.includes(BAD) && [h("i.was-bad"), "Bad"],
    quality.includes(UNCERTAIN) && [h("i.was-uncertain"), "Uncertain"],
    quality.includes(IDLE) && [h("i.was-idle"), "Idle"],
  );
}

const inputHeadings = h("thead", h("tr", h("th", "Input"), h("th.number", "Value"), h("th"), h("th.number", "Age")));

const cells = (each, marked) => [
  h("td.name", marked && icon(each.grade), each.name),
  h("td.number", { title: each.exact ?? "" }, each.value === "" ? "–" : (each.value ?? "no value")),
  h("td.unit", each.value === null ? "" : each.unit),
];

function input(each) {
  const age = h("td.number.age", each.age === null ? "–" : ago(each.age).replace(" ago", ""));
  return h(`tr.${each.grade}`, { title: each.reason || each.description }, cells(each, each.grade !== "Good"), age);
}

// A further table of named values. Only a value that is shown though it is not Good needs a sign.
function group({ title, rows }) {
  const row = (each) => h("tr", { title: each.description }, cells(each, each.value !== null && each.grade !== "Good"));
  const headings = h("thead", h("tr", h("th", title), h("th.number", "Value"), h("th")));
  return h("div.group", { "data-key": title, "data-group": title }, h("table", headings, h("tbody", rows.map(row))));
}

function fill({ name, fill, size }) {
  return h(
    "label.window",
    { title: `The time series of the input ${name}` },
    h("span", "Window"),
    h("progress", { value: fill ?? 0, max: size }),
    h("span", `${fill === null ? "?" : count(fill)} of ${count(size)} rows`),
  );
}

function runTime(seconds) {
  const [scale, unit] = seconds < 0.0009995 ? [1e6, "µs"] : seconds < 0.9995 ? [1e3, "ms"] : [1, "s"];
  return `${Number((seconds * scale).toPrecision(3))} ${unit}`;
}

const pairs = (entries) => entries.map(([name, value]) => h("div", h("dt", name), h("dd", value)));

function figures(model) {
  const [last, mean, longest] = model.runTime?.map(runTime) ?? ["–", "–", "–"];
  return h(
    "dl.figures",
    pairs([
      ["Runs", count(model.runs)],
      ["Errors", count(model.errors)],
      ["Missed collects", count(model.missed)],
      ["Last run took", last],
      ["Mean", mean],
      ["Longest", longest],
    ]),
  );
}

function version(model) {
  if (!model.loadedAt) return h("p", "The model has not been loaded yet.");
  const digest = model.digest ? copier(model.digest) : "–";
  return h(
    "dl.version",
    pairs([
      ["Version", copier(model.version)],
      ["File", model.file],
      ["SHA-256", digest],
      ["Runs on", model.provider],
      ["Loaded", moment(model.loadedAt)],
    ]),
  );
}

const copier = (text) => h("button.copy", { "data-copy": text, title: "Copy" }, text);

function nodeIds({ name }) {
  const known = nodes.get(name) ?? nodes.set(name, { paths: [], asked: -Infinity }).get(name);
  if (performance.now() - known.asked > NODES_MS) {
    known.asked = performance.now();
    const show = ({ paths }) => ((known.paths = paths), dispatchEvent(new Event("redraw")));
    ask("nodes.json", { model: name }, NODES_MS).then(show, () => {}); // the summary tells of a lost server
  }
  return [h("p.minor", "Click a NodeId to copy it."), h("div.node-ids", known.paths.map((path) => copier(`ns=3;s=${name}.${path}`)))];
}
