// One model in full.

import { h } from "./dom.js";
import { ago, badge, count, icon, moment, span } from "./parts.js";
import { across, trend, unpack } from "./trend.js";

const STATUS_TAGS = ["Quality", "ErrorCode", "Error", "RunCount"];

export function card(model, advice) {
  const quality = unpack(model.quality);
  const plotted = model.outputs.some((output) => output.trend !== null);
  return h(
    `article.card.${model.grade}`,
    { "data-key": model.name, "data-model": model.name },
    h("div.head", h("h2", model.name), badge(model.grade)),
    h("div.state", state(model, advice)),
    h("div.outputs", model.outputs.map((each) => output(each, quality))),
    h("div.axis", plotted && [h("span", `${across(quality)} ago`), legend(quality), h("span", "now")]),
    h(
      "div.inputs",
      model.inputs.length > 0 && h("table", inputHeadings, h("tbody", model.inputs.map(input))),
      model.features.length > 0 && h("table.features", featureHeadings, h("tbody", model.features.map(feature))),
    ),
    h("div.windows", model.windows.map(fill)),
    h("div.omitted", model.omitted > 0 && `${count(model.omitted)} more variables are not listed.`),
    figures(model),
    h("details", h("summary", model.version ? `Version ${model.version.slice(0, 8)} and NodeIds` : "Version and NodeIds"), version(model), nodeIds(model)),
  );
}

function state(model, advice) {
  if (model.grade === "Unknown") return "There is no current status.";
  if (model.grade === "Good") return `Good for ${span(model.for)} · updated ${ago(model.updated)}`;
  const { meaning, code } = advice[model.error];
  return [h("strong", meaning), h("div.reason", model.plainly || model.reason), h("div.code", `ErrorCode ${code}, ${model.error}`)];
}

function output(each, quality) {
  const isArray = each.isArray && each.value !== null;
  return h(
    `div.output.${each.grade}`,
    { "data-output": each.name },
    h(
      "div.reading",
      h("span.name", { title: each.description }, each.name),
      each.value !== null && each.grade !== "Good" ? badge(each.grade) : h("span"),
      each.value === null
        ? h("span.value.none", "no value")
        : h("span.value", { title: each.exact }, each.value, h("span.unit", isArray ? "" : each.unit)),
    ),
    isArray && h("div.preview", `${each.exact} ${each.unit}`),
    each.trend !== null && trend(each, quality),
  );
}

function legend(quality) {
  return h(
    "span.legend",
    quality.includes(0) && [h("i.was-bad"), "shaded: Bad"],
    quality.includes(64) && [h("i.was-uncertain"), "dashed: Uncertain"],
  );
}

const inputHeadings = h("thead", h("tr", h("th", "Input"), h("th.number", "Value"), h("th"), h("th.number", "Age")));

function input(each) {
  return h(
    `tr.${each.grade}`,
    { title: each.reason || each.description },
    h("td.name", each.grade !== "Good" && icon(each.grade), each.name),
    h("td.number", { title: each.exact ?? "" }, each.value ?? "no value"),
    h("td.unit", each.value === null ? "" : each.unit),
    h("td.number.age", each.age === null ? "–" : ago(each.age).replace(" ago", "")),
  );
}

const featureHeadings = h("thead", h("tr", h("th", "Feature"), h("th.number", "Value")));

function feature(each) {
  return h("tr", { title: each.description }, h("td.name", each.name), h("td.number", { title: each.exact ?? "" }, each.value ?? "no value"));
}

function fill({ name, fill, size }) {
  return h(
    "label",
    { title: `The time series of the input ${name}` },
    h("span", "Window"),
    h("progress", { value: fill ?? 0, max: size }),
    h("span", `${fill === null ? "?" : count(fill)} of ${count(size)} rows`),
  );
}

function duration(seconds) {
  const [scale, unit] = seconds < 0.0009995 ? [1e6, "µs"] : seconds < 0.9995 ? [1e3, "ms"] : [1, "s"];
  return `${Number((seconds * scale).toPrecision(3))} ${unit}`;
}

const pairs = (entries) => entries.map(([name, value]) => h("div", h("dt", name), h("dd", value)));

function figures(model) {
  const [last, mean, longest] = model.runTime?.map(duration) ?? ["–", "–", "–"];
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

function nodeIds(model) {
  const paths = [
    ...model.outputs.map((each) => `Outputs.${each.name}`),
    ...STATUS_TAGS,
    ...model.inputs.map((each) => `Inputs.${each.name}`),
  ];
  return h("div.node-ids", h("p", "Click a NodeId to copy it."), paths.map((path) => copier(`ns=3;s=${model.name}.${path}`)));
}
