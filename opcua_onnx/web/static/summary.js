// The top of the page: the alarms, and then which models are not Good, why, and what to do.

import { link } from "./address.js";
import { h, section } from "./dom.js";
import { alarmState, alarmText, count, icon, isFaulty, moment, span } from "./parts.js";

const MAX_LINES = 3;
const MAX_ALARMS = 5;
const MAX_NAMES = 6;
// By ErrorCode. What lies behind other faults comes first, and what clears by itself last.
const ORDER = [14, 4, 3, 8, 7, 9, 11, 6, 10, 5, 2, 1];

const several = (number, one, many) => (number === 1 ? one : `${count(number)} ${many}`);
const jump = (name) => h("a.jump", { href: link({ model: name }) }, name);
const pending = (models) => models.flatMap(({ name, alarms }) => alarms.map((alarm) => ({ ...alarm, model: name })));

function alarmHeadline(alarms) {
  const active = alarms.filter((alarm) => alarm.active).length;
  const unacknowledged = alarms.filter((alarm) => alarm.unacknowledged).length;
  if (!active) return `${several(unacknowledged, "One alarm has cleared, and is", "alarms have cleared, and are")} unacknowledged`;
  return several(active, "One alarm is active", "alarms are active") + (unacknowledged ? `, ${count(unacknowledged)} unacknowledged` : "");
}

function qualityHeadline({ models, links }) {
  const troubled = models.filter(isFaulty);
  const faultyLinks = links.filter(isFaulty);
  const idle = models.filter((model) => model.grade === "Idle").length;
  const grade = [...troubled, ...faultyLinks].some((each) => each.grade === "Bad") ? "Bad" : "Uncertain";
  if (troubled.length && models.length === 1) return [grade, `The model ${models[0].name} is not Good`];
  if (troubled.length === 1) return [grade, `One model is not Good: ${troubled[0].name}`];
  if (troubled.length) return [grade, `${troubled.length} of ${models.length} models are not Good`];
  if (faultyLinks.length > 1) return [grade, `${faultyLinks.length} PLC links have a fault`];
  if (faultyLinks.length) return [grade, `The link to ${faultyLinks[0].name} has a fault`];
  if (!models.length) return ["Idle", "The server has no models"];
  const all = models.length === 1 ? `The model ${models[0].name} is` : `All ${models.length} models are`;
  if (idle === models.length) return ["Idle", `${all} idle`];
  return ["Good", `${all} Good${idle ? " or idle" : ""}`];
}

// For the tab's title. A hidden tab may be frozen, so this never claims that all is well.
export function news(status) {
  const alarms = pending(status.models);
  const [grade, title] = qualityHeadline(status);
  return alarms.length ? alarmHeadline(alarms) : isFaulty({ grade }) ? title : "";
}

function banner(grade, title, aside, ...body) {
  const head = h("div.headline", icon(grade), h("h2", { "aria-live": "polite" }, title), h("span.aside", aside));
  return h(`div.banner.${grade}`, { "data-key": grade === "Alarm" }, head, body);
}

function problem(grade, meaning, lines, remedy) {
  return h(
    "div.problem",
    { "data-key": meaning + remedy },
    h("div", h("h3", icon(grade), meaning), lines),
    remedy ? h("div.remedy", h("h3", "What to do"), h("p", remedy)) : null,
  );
}

export function lostBanner(loss, seen) {
  const [meaning, remedy] = loss.refused
    ? ["The server no longer accepts this login", "This page tries it again from time to time. To log in anew, reload the page."]
    : ["The server does not answer", "Check the network, and that the opcua-onnx service runs. This page keeps trying."];
  const line = h("p", "Nothing on this page is current. The models may have stopped.");
  return banner("Unknown", "Status unknown", seen ? `Last contact at ${moment(seen)}` : "", problem("Unknown", meaning, line, remedy));
}

function grouped(items, key) {
  const groups = new Map();
  for (const item of items) (groups.get(key(item)) ?? groups.set(key(item), []).get(key(item))).push(item);
  return [...groups.values()];
}

// The first few, and the others in a section that opens.
function few(key, items, show, most = MAX_LINES, size = (rest) => rest.length) {
  const rest = items.slice(most);
  return [items.slice(0, most).map(show), rest.length > 0 && section(key, `and ${count(size(rest))} more`, () => rest.map(show))];
}

export function summary(status) {
  const { models, links } = status;
  const alarms = pending(models);
  const troubled = models.filter(isFaulty);
  const problems = grouped(troubled, (model) => model.meaning + model.remedy)
    .sort(([a], [b]) => ORDER.indexOf(a.code) - ORDER.indexOf(b.code))
    .map((group) => problem(group[0].grade, group[0].meaning, reasons(group), group[0].remedy));
  const number = (grade) => models.filter((model) => model.grade === grade).length;
  const connected = links.filter((each) => each.grade !== "Bad").length;
  const disabled = models.flatMap((model) => model.disabledAlarms).length;
  const aside = [
    // Good is said of the results. They may well say that the plant is not.
    number("Good") === models.length ? "The results can be used" : models.length > 1 && `${number("Good")} of ${models.length} models Good`,
    models.length > 1 && number("Idle") && `${number("Idle")} idle`,
    !alarms.length && models.some((model) => model.enabledAlarms) && "No alarm is active",
    disabled && `${disabled} ${disabled === 1 ? "alarm" : "alarms"} disabled`,
    links.length && `${connected} of ${links.length} PLC ${links.length === 1 ? "link" : "links"} up`,
  ];
  const body = [problems, linkProblems(status, troubled), warnings(models), expiries(status)];
  return [alarms.length > 0 && alarmBanner(alarms), banner(...qualityHeadline(status), aside.filter(Boolean).join(" · "), body)];
}

function alarmBanner(alarms) {
  alarms.sort((a, b) => b.active - a.active || b.unacknowledged - a.unacknowledged || b.severity - a.severity || b.time - a.time);
  const line = (alarm) =>
    h(
      "p.alarm",
      h("span", jump(alarm.model), `: ${alarmText(alarm)}`),
      h("span.minor", h("b", alarmState(alarm)), ` · severity ${alarm.severity} · ${moment(alarm.time)}`),
    );
  const aside = alarms.some((alarm) => alarm.unacknowledged) ? "Acknowledge in your SCADA or OPC UA client" : "";
  return banner("Alarm", alarmHeadline(alarms), aside, h("div.alarms", few("alarms", alarms, line, MAX_ALARMS)));
}

export function duration(model) {
  const { flapping } = model;
  return flapping ? `on and off for ${span(flapping.for)}, ${count(flapping.times)} times` : `for ${span(model.for)}`;
}

const since = (words) => [" ", h("span.since", `(${words})`)];

// Models with one text share a line, in which `after` gives what follows each name.
function shared(key, models, text, after = () => null) {
  const name = (model, index) => [index > 0 && ", ", jump(model.name), after(model)];
  const rest = models.slice(MAX_NAMES);
  return [
    h("p", models.slice(0, MAX_NAMES).map(name), ": ", text),
    rest.length > 0 && section(key, `and ${count(rest.length)} more with the same`, () => h("p", rest.map(name))),
  ];
}

function reasons(models) {
  const age = (model) => model.flapping?.for ?? model.for;
  const show = (group) => {
    const [{ plainly, reason, lingers }] = group;
    const isAlike = group.every((model) => duration(model) === duration(group[0]));
    const text = [plainly || reason, isAlike && since(duration(group[0]))];
    return [
      shared(`reason ${reason}`, group, text, (model) => !isAlike && since(duration(model))),
      plainly ? h("p.minor", reason) : group.length === 1 && lingers ? h("p.minor", lingers) : null,
    ];
  };
  const groups = grouped(models.sort((a, b) => age(b) - age(a)), (model) => model.reason);
  return few(`problem ${models[0].meaning}`, groups, show, MAX_LINES, (rest) => rest.flat().length);
}

function linkProblems({ links, linkRemedy }, troubled) {
  // A link's fault is left out where a model's problem already says the same. The panel still has it.
  const says = (each, { reason }) => reason && (each.error === reason || (each.grade !== "Bad" && each.error.includes(reason)));
  const unexplained = links.filter((each) => each.error && !troubled.some((model) => says(each, model)));
  return grouped(unexplained, (each) => each.grade).map((group) => {
    const [meaning, remedy] =
      group[0].grade === "Bad"
        ? ["A PLC link is down", linkRemedy]
        : ["A linked PLC tag has a fault", "Check that tag in the PLC, and its address in the configuration."];
    const line = (each) => h("p", h("b", `PLC ${each.name}`), ": ", each.error, since(`for ${span(each.for)}`));
    return problem(group[0].grade, meaning, few(meaning, group, line), remedy);
  });
}

function warnings(models) {
  const groups = grouped(models.filter((model) => model.warning), (model) => model.warning);
  const show = (group) => shared(`warning ${group[0].warning}`, group, group[0].warning);
  return groups.length > 0 && problem("Warning", "Needs attention", few("warnings", groups, show, MAX_LINES, (rest) => rest.flat().length), "");
}

function expiries({ certificates }) {
  return grouped(certificates, (each) => each.remedy).map((group) => {
    const line = ({ cause }) => h("p", cause[0].toUpperCase() + cause.slice(1));
    return problem("Warning", "A certificate needs renewing", few(group[0].remedy, group, line), group[0].remedy);
  });
}
