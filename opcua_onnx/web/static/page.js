// Polls the server, and draws what it says. Without a fresh answer, everything is drawn as unknown.

import { card } from "./card.js";
import { h, patch } from "./dom.js";
import { headline, lostBanner, panels, summary, tile } from "./overview.js";
import { moment, span } from "./parts.js";

const POLL_MS = 1000;
const STALE_MS = 4000;
const PAGE_SIZE = 12; // the most that the server gives in full
const FEW = 3; // so many models need no tiles

const element = (id) => document.getElementById(id);

let status = null; // the last answer
let asked = null; // when that was asked for
let loss = null; // why it cannot be believed
let version = null;
let page = 0;
let jumpTo = null;
let timer = null;
let polling = false;

const now = () => ({ steady: performance.now(), wall: Date.now() });

// The steady clock may stand still while the computer sleeps, and the wall clock may be set back.
const isStale = (then) => Math.max(now().steady - then.steady, now().wall - then.wall) > STALE_MS;

function matching() {
  const text = element("search").value.trim().toLowerCase();
  const onlyTroubled = element("troubled").checked;
  return status.models.filter(({ name, grade }) => name.toLowerCase().includes(text) && !(onlyTroubled && grade === "Good"));
}

function wanted() {
  if (!status) return [];
  const models = matching();
  page = Math.max(0, Math.min(page, Math.ceil(models.length / PAGE_SIZE) - 1));
  return models.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE).map(({ name }) => name);
}

async function poll() {
  if (polling || loss?.refused) return;
  clearTimeout(timer);
  polling = true;
  const started = now();
  const names = wanted().join();
  try {
    // By the origin, since fetch refuses a relative address on a page that was opened as user:password@host.
    const address = new URL(`status.json?cards=${encodeURIComponent(names)}`, location.origin + location.pathname);
    const response = await fetch(address, { headers: { "X-Requested-With": "page" }, signal: AbortSignal.timeout(STALE_MS) });
    if (response.ok) [status, asked, loss] = [await response.json(), started, null];
    else loss = { refused: response.status === 401 || response.status === 403 };
  } catch {
    loss = { refused: false };
  }
  polling = false;
  timer = setTimeout(poll, Math.max(100, POLL_MS - (now().steady - started.steady)));
  version ??= status?.version;
  if (status && status.version !== version) location.reload(); // the server has been upgraded
  draw();
  if (!loss && names !== wanted().join()) poll();
}

function unknown(last) {
  const grade = "Unknown";
  const blank = (signal) => ({ ...signal, grade, value: null, exact: null, age: null, reason: "" });
  return {
    ...last,
    models: last.models.map((model) => ({ ...model, grade, reason: "" })),
    cards: last.cards.map((model) => ({
      ...model,
      grade,
      inputs: model.inputs.map(blank),
      features: model.features.map(blank),
      outputs: model.outputs.map((output) => ({ ...blank(output), trend: null })),
      windows: model.windows.map((window) => ({ ...window, fill: null })),
    })),
    links: last.links.map((link) => ({ ...link, grade, state: grade, error: "" })),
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
  const [grade, title] = loss || !status ? ["Unknown", "Status unknown"] : headline(status);
  // A hidden tab may be frozen, so its title never claims that all is well.
  document.title = grade === "Good" ? `Model status · ${status.host}` : `${title} · Model status`;
  patch(element("summary"), [loss ? lostBanner(loss, asked?.wall) : status && summary(status)]);
  if (!status) return;
  const view = loss ? unknown(status) : status;
  const names = wanted();
  const total = matching().length;
  patch(element("server"), [
    h("span", view.host),
    h("span", view.endpoint),
    h("span.version", `opcua-onnx ${view.version}`),
    !loss && [h("span", `up ${span(view.uptime)}`), h("span.clock", moment(asked.wall))],
  ]);
  element("all").hidden = view.models.length <= FEW;
  element("tiles").style.setProperty("--letters", Math.min(30, Math.max(...view.models.map(({ name }) => name.length))));
  patch(element("tiles"), view.models.length > FEW ? view.models.map(tile) : []);
  patch(element("shown"), [total ? `${page * PAGE_SIZE + 1} to ${page * PAGE_SIZE + names.length} of ${total}` : "No model matches"]);
  element("previous").disabled = page === 0;
  element("next").disabled = (page + 1) * PAGE_SIZE >= total;
  patch(element("cards"), view.cards.filter(({ name }) => names.includes(name)).map((model) => card(model, view.advice)));
  patch(element("panels"), panels(view));
  const target = [...element("cards").children].find((each) => each.dataset.model === jumpTo);
  if (target) {
    jumpTo = null;
    target.scrollIntoView({ block: "center" });
    target.animate({ outline: ["4px solid #2f7fd8", "4px solid transparent"] }, 2000);
  }
}

function turnTo(number) {
  page = number;
  draw();
  poll();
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

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.copy) copy(button);
  if (button?.dataset.jump) {
    jumpTo = button.dataset.jump;
    if (!matching().some(({ name }) => name === jumpTo)) [element("search").value, element("troubled").checked] = ["", false];
    turnTo(Math.floor(matching().findIndex(({ name }) => name === jumpTo) / PAGE_SIZE));
  }
});
element("previous").addEventListener("click", () => turnTo(page - 1));
element("next").addEventListener("click", () => turnTo(page + 1));
element("search").addEventListener("input", () => turnTo(0));
element("troubled").addEventListener("change", () => turnTo(0));
document.addEventListener("visibilitychange", () => turnTo(page));
setInterval(() => asked && !loss && isStale(asked) && draw(), 250);
poll();
