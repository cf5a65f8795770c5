// A tile for each model, the order of the models, and the panels below them.

import { link } from "./address.js";
import { h } from "./dom.js";
import { alarmText, badge, count, icon, isFaulty, moment } from "./parts.js";

const GRADES = ["Bad", "Uncertain", "Good", "Idle"];

export const needsAttention = (model) => isFaulty(model) || model.alarms.length > 0 || model.warning !== "";

// Alarms, faults and warnings come first. Otherwise the order is the configuration's.
export function ordered(models) {
  const rank = (model) => (model.alarms.length ? 0 : isFaulty(model) ? 10 : model.warning ? 20 : 30) + GRADES.indexOf(model.grade);
  return [...models].sort((a, b) => rank(a) - rank(b));
}

export function tile(model) {
  const { name, grade, reason, warning, alarms } = model;
  const sign = alarms.length ? "Alarm" : warning && !isFaulty(model) ? "Warning" : grade;
  const title = [`${name}: ${grade}`, reason, ...alarms.map(alarmText), warning].filter(Boolean).join(", ");
  return h(`a.tile.${sign}`, { "data-key": name, href: link({ model: name }), title }, icon(sign), h("span", name));
}

function panel(name, title, rows, otherwise) {
  return h(`section.panel.${name}`, h("h2", title), rows.length ? h("ul", rows) : h("p.empty", otherwise));
}

export function panels({ links, clients, events }) {
  const plc = (each) =>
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
      h("div", h("b", each.subject), ": ", each.title, each.count > 1 && ` (${count(each.count)} times since ${moment(each.first)})`, h("div.minor", each.detail)),
    );
  return [
    panel("events", "Recent events", events.map(event), "Nothing has changed since the server started."),
    h(
      "div.side",
      panel("links", "PLC links", links.map(plc), "None is configured."),
      panel("clients", "Connected clients", clients?.map(client) ?? [], clients ? "No OPC UA client is connected." : "Unknown."),
    ),
  ];
}
