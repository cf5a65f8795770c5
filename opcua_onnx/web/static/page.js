// Polls the server, and draws what it says. Without a fresh answer, everything is drawn as unknown.

import { amend, ask, link, place } from "./address.js";
import { card } from "./card.js";
import { h, patch, toggle } from "./dom.js";
import { needsAttention, ordered, panels, tile } from "./overview.js";
import { moment, span } from "./parts.js";
import { showPast } from "./past.js";
import { lostBanner, news, summary } from "./summary.js";

const POLL_MS = 1000;
const STALE_MS = 4000;
const LONGEST_PAUSE_MS = 60_000; // after refused logins, since each one delays the next and goes to the audit
const PAGE_SIZE = 12; // the most that the server gives in full
const FEW = 3; // so many models need no tiles

const element = (id) => document.getElementById(id);

let status = null; // the last answer
let asked = null; // when that was asked for
let loss = null; // why it cannot be believed
let refusals = 0; // in a row
let version = null;
let list = {}; // the list's part of the address, to come back to from a model's view
let timer = null;
let polling = false;

const now = () => ({ steady: performance.now(), wall: Date.now() });

// The steady clock may stand still while the computer sleeps, and the wall clock may be set back.
const isStale = (then) => Math.max(now().steady - then.steady, now().wall - then.wall) > STALE_MS;

// The models that pass the filter, the number of the page from 0, and the names of those to be shown in full.
function selection() {
  const { model, find = "", only, page: wanted } = place();
  const text = find.trim().toLowerCase();
  const matching = ordered(status?.models ?? []).filter((each) => each.name.toLowerCase().includes(text) && (!only || needsAttention(each)));
  const page = Math.max(0, Math.min(Math.round(wanted) || 1, Math.ceil(matching.length / PAGE_SIZE)) - 1);
  return { matching, page, names: model ? [model] : matching.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE).map(({ name }) => name) };
}

const wanted = () => selection().names.sort().join();

async function poll() {
  if (polling) return;
  clearTimeout(timer);
  polling = true;
  const started = now();
  let cards = "";
  try {
    cards = wanted();
    [status, asked, loss, refusals] = [await ask("status.json", { cards }, STALE_MS), started, null, 0];
  } catch (error) {
    loss = { refused: error.status === 401 || error.status === 403 };
    refusals = loss.refused ? refusals + 1 : 0;
  }
  polling = false;
  const pause = Math.min(POLL_MS * 2 ** refusals, LONGEST_PAUSE_MS);
  timer = setTimeout(poll, Math.max(100, pause - (now().steady - started.steady)));
  version ??= status?.version;
  if (status && status.version !== version) location.reload(); // the server has been upgraded
  draw();
  if (!loss && cards !== wanted()) poll();
}

const unknownModel = (model) => ({ ...model, grade: "Unknown", reason: "", warning: "", alarms: [], disabledAlarms: [] });

function unknown(last) {
  const grade = "Unknown";
  const blank = (signal) => ({ ...signal, grade, value: null, exact: null, age: null, reason: "", compared: "" });
  return {
    ...last,
    cards: last.cards.map((model) => ({
      ...unknownModel(model),
      inputs: model.inputs.map(blank),
      outputs: model.outputs.map(blank),
      groups: model.groups.map((group) => ({ ...group, rows: group.rows.map(blank) })),
      windows: model.windows.map((window) => ({ ...window, fill: null })),
    })),
    links: last.links.map((each) => ({ ...each, grade, state: grade, error: "" })),
    clients: null,
  };
}

function draw() {
  try {
    drawStatus();
  } catch (error) {
    // An answer that cannot be drawn must not leave the one before it standing.
    [status, loss] = [null, { refused: false }];
    for (const id of ["server", "tiles", "cards", "panels"]) patch(element(id), []);
    drawStatus();
    throw error;
  }
}

function drawStatus() {
  if (asked && isStale(asked)) loss ??= { refused: false };
  const { model } = place();
  const title = loss || !status ? "Status unknown" : news(status);
  document.title = [model, title, "Model status", !title && status.host].filter(Boolean).join(" · ");
  document.body.classList.toggle("one", Boolean(model));
  document.body.classList.toggle("lost", Boolean(loss));
  patch(element("summary"), [loss ? lostBanner(loss, asked?.wall) : status && (model ? summaryOf(model) : summary(status))]);
  if (!status) return;
  const view = loss ? unknown(status) : status;
  const { matching, page, names } = selection();
  patch(element("server"), [
    h("span", view.host),
    h("span", view.endpoint),
    h("span.version", `opcua-onnx ${view.version}`),
    !loss && [h("span", `up ${span(view.uptime)}`), h("span.clock", moment(asked.wall))],
  ]);
  element("back").hidden = element("past").hidden = !model;
  patch(element("back"), [h("a", { href: link(list) }, "← All models"), !loss && elsewhere(model)]);
  drawList(model ? null : loss ? matching.map(unknownModel) : matching, page, names.length);
  const cards = new Map(view.cards.map((each) => [each.name, each]));
  patch(element("cards"), names.filter((name) => cards.has(name)).map((name) => card(cards.get(name), Boolean(model))));
  patch(element("panels"), model ? [] : panels(view));
  if (!loss) showPast(status.models.some(({ name }) => name === model) ? model : null, status.time);
}

function summaryOf(name) {
  const models = status.models.filter((each) => each.name === name);
  if (models.length) return summary({ ...status, models, links: [], certificates: [] });
  return h("p.panel", `The server has no model named ${name} at present. If it is added, it will be shown here.`);
}

// A model's own view must not hide that others need attention.
function elsewhere(name) {
  const others = status.models.filter((each) => each.name !== name && needsAttention(each)).length;
  const words = others === 1 ? "One other model needs attention" : `${others} other models need attention`;
  return others > 0 && h("a.others", { href: link({ only: 1 }) }, words);
}

function drawList(matching, page, shown) {
  const { find, only } = place();
  const isTyping = element("all").contains(document.activeElement);
  element("all").hidden = !matching || !(status.models.length > FEW || find || only || isTyping);
  const tiled = matching && status.models.length > FEW ? matching : [];
  element("tiles").style.setProperty("--letters", Math.min(30, Math.max(1, ...tiled.map(({ name }) => name.length))));
  patch(element("tiles"), tiled.map(tile));
  if (!matching) return;
  const total = matching.length;
  patch(element("shown"), [total ? `${page * PAGE_SIZE + 1} to ${page * PAGE_SIZE + shown} of ${total}` : "No model matches"]);
  element("previous").disabled = page === 0;
  element("next").disabled = (page + 1) * PAGE_SIZE >= total;
}

function refresh() {
  if (!place().model) list = place();
  draw();
  if (!refusals) poll();
}

function change(parts) {
  amend(parts);
  refresh();
}

function follow({ oldURL } = {}) {
  const { find = "", only, model } = place();
  [element("search").value, element("troubled").checked] = [find, Boolean(only)];
  if (oldURL && model && new URLSearchParams(new URL(oldURL).hash.slice(1)).get("model") !== model) scrollTo(0, 0);
  refresh();
}

async function copy(button) {
  try {
    await navigator.clipboard.writeText(button.dataset.copy);
    patch(element("toast"), [`Copied ${button.dataset.copy}`]);
  } catch {
    getSelection().selectAllChildren(button);
    patch(element("toast"), ["Press Ctrl+C to copy."]);
  }
  element("toast").animate({ opacity: [1, 1, 1, 0] }, 2500);
}

document.addEventListener("click", (event) => {
  const [button, opener] = [event.target.closest("[data-copy]"), event.target.closest("summary")];
  if (button) copy(button);
  if (opener) {
    event.preventDefault();
    toggle(opener.parentNode);
    draw();
  }
});
const filter = () => change({ find: element("search").value, only: Number(element("troubled").checked), page: 0 });
element("search").addEventListener("input", filter);
element("troubled").addEventListener("change", filter);
element("previous").addEventListener("click", () => change({ page: selection().page }));
element("next").addEventListener("click", () => change({ page: selection().page + 2 }));
document.addEventListener("visibilitychange", refresh);
addEventListener("hashchange", follow);
addEventListener("redraw", draw);
setInterval(() => asked && !loss && isStale(asked) && draw(), 250);
follow();
