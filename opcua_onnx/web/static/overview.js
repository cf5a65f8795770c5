// The summary at the top, a tile for each model, and the panels below the models.

import { h } from "./dom.js";
import { badge, count, icon, moment, span } from "./parts.js";

const MAX_REASONS = 3;
const MAX_NAMES = 6;
// A lost connection comes first, since it often lies behind the rest. What clears by itself comes last.
const ORDER = [4, 3, 8, 7, 9, 11, 6, 10, 5, 2, 1];

export function headline({ models, links }) {
  const troubled = models.filter((model) => model.grade !== "Good");
  const faultyLinks = links.filter((link) => link.grade !== "Good");
  const grade = [...troubled, ...faultyLinks].some((each) => each.grade === "Bad") ? "Bad" : "Uncertain";
  if (troubled.length === 1) return [grade, `One model is not Good: ${troubled[0].name}`];
  if (troubled.length) return [grade, `${troubled.length} of ${models.length} models are not Good`];
  if (faultyLinks.length > 1) return [grade, `${faultyLinks.length} PLC links have a fault`];
  if (faultyLinks.length) return [grade, `The link to ${faultyLinks[0].name} has a fault`];
  return ["Good", models.length === 1 ? `The model ${models[0].name} is Good` : `All ${models.length} models are Good`];
}

function banner(grade, title, aside, ...body) {
  const head = h("div.headline", icon(grade), h("h2", { "aria-live": "polite" }, title), h("span.aside", aside));
  return h(`div.banner.${grade}`, head, body);
}

function problem(grade, meaning, lines, remedy) {
  return h(
    "div.problem",
    h("div", h("h3", icon(grade), meaning), lines),
    h("div.remedy", h("h3", "What to do"), h("p", remedy)),
  );
}

export function lostBanner(loss, seen) {
  const [meaning, remedy] = loss.refused
    ? ["The server no longer accepts this login", "Load the page again, and log in."]
    : ["The server does not answer", "Check the network, and that the opcua-onnx service runs. This page keeps trying."];
  const line = h("p", "Nothing on this page is current. The models may have stopped.");
  return banner("Unknown", "Status unknown", seen ? `Last contact at ${moment(seen)}` : "", problem("Unknown", meaning, line, remedy));
}

function grouped(items, key) {
  const groups = new Map();
  for (const item of items) (groups.get(key(item)) ?? groups.set(key(item), []).get(key(item))).push(item);
  return [...groups.values()];
}

export function summary(status) {
  const { models, links, advice } = status;
  const troubled = models.filter((model) => model.grade !== "Good");
  const rank = ([model]) => ORDER.indexOf(advice[model.error].code);
  const problems = grouped(troubled, (model) => model.error)
    .sort((a, b) => rank(a) - rank(b))
    .map((group) => {
      const { meaning, remedy } = advice[group[0].error];
      return problem(group[0].grade, meaning, reasons(group), remedy);
    });
  // A link's fault is left out where a model's problem already says the same. The panel still has it.
  const says = (link, { reason }) => reason && (link.error === reason || (link.grade !== "Bad" && link.error.includes(reason)));
  const unexplained = links.filter((link) => link.error && !troubled.some((model) => says(link, model)));
  const linkProblems = grouped(unexplained, (link) => link.grade).map((group) => {
    const down = group[0].grade === "Bad";
    const lines = group.slice(0, MAX_REASONS).map((link) => line(h("b", `PLC ${link.name}`), link.error, link.for));
    const remedy = down ? advice.NoConnection.remedy : "Check that tag in the PLC, and its address in the configuration.";
    const meaning = down ? "A PLC link is down" : "A linked PLC tag has a fault";
    return problem(group[0].grade, meaning, [lines, more(group.length - MAX_REASONS)], remedy);
  });
  const good = models.length - troubled.length;
  const connected = links.filter((link) => link.grade !== "Bad").length;
  const aside = [
    // Good is said of the results. They may well say that the plant is not.
    troubled.length ? `${good} of ${models.length} models Good` : "The results can be used",
    links.length && `${connected} of ${links.length} PLC ${links.length === 1 ? "link" : "links"} up`,
  ];
  return banner(...headline(status), aside.filter(Boolean).join(" · "), problems, linkProblems, expiries(status));
}

function expiries({ certificates }) {
  return grouped(certificates, (each) => each.remedy).map((group) => {
    const lines = group.slice(0, MAX_REASONS).map(({ cause }) => h("p", cause[0].toUpperCase() + cause.slice(1)));
    return problem("Uncertain", "A certificate needs renewing", [lines, more(group.length - MAX_REASONS)], group[0].remedy);
  });
}

const more = (number) => number > 0 && h("p.more", `and ${number} more`);
const line = (who, why, seconds) => h("p", who, ": ", why, " ", h("span.since", `(for ${span(seconds)})`));

function reasons(models) {
  const groups = grouped(models, (model) => model.reason);
  const lines = groups.slice(0, MAX_REASONS).map((group) => {
    const names = group.slice(0, MAX_NAMES).map(({ name }, index) => [index > 0 && ", ", h("button.jump", { "data-jump": name }, name)]);
    const rest = group.length > MAX_NAMES && h("b", ` and ${group.length - MAX_NAMES} more`);
    const { plainly, reason } = group[0];
    const since = Math.min(...group.map((model) => model.for));
    return [line([names, rest], plainly || reason, since), plainly && h("p.minor", reason)];
  });
  return [lines, more(groups.slice(MAX_REASONS).flat().length)];
}

export function tile({ name, grade, reason }) {
  const title = `${name}: ${grade}${reason ? `, ${reason}` : ""}`;
  return h(`button.tile.${grade}`, { "data-jump": name, title }, icon(grade), h("span", name));
}

function panel(name, title, rows, otherwise) {
  return h(`section.panel.${name}`, h("h2", title), rows.length ? h("ul", rows) : h("p.empty", otherwise));
}

export function panels({ links, clients, events }) {
  const link = (each) =>
    h(
      "li",
      h("div.row", h("b", each.name), badge(each.grade, each.state)),
      h("div.minor", `${each.endpoint} · ${count(each.reconnects)} ${each.reconnects === 1 ? "reconnect" : "reconnects"}`),
      each.error && h("div", each.error),
    );
  const client = (each) =>
    h(
      "li",
      h("div.row", h("b", each.application || "Unnamed client"), h("span.minor", `since ${moment(each.since)}`)),
      h("div.minor", [each.user, each.role, each.address, each.mode === "None" ? "no security" : each.mode].filter(Boolean).join(" · ")),
    );
  const event = (each) =>
    h(
      "li",
      h("time", moment(each.time)),
      icon(each.grade),
      h("div", h("b", each.subject), ": ", each.title, each.count > 1 && ` (${count(each.count)} times)`, h("div.minor", each.detail)),
    );
  return [
    panel("events", "Recent events", events.map(event), "Nothing has changed since the server started."),
    h(
      "div.side",
      panel("links", "PLC links", links.map(link), "None is configured."),
      panel("clients", "Connected clients", clients?.map(client) ?? [], clients ? "No OPC UA client is connected." : "Unknown."),
    ),
  ];
}
