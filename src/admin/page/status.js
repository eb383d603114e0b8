// Polls status.json and draws it. Names come from clients, so they only ever become text nodes.

const POLL_MS = 1000;
// The page says so once an answer is this late, and goes on waiting for it until the timeout.
const SILENCE_MS = 1500;
const TIMEOUT_MS = 8000;
// A chart starts with the shorter span and widens as it fills.
const FIRST_WINDOW_SECONDS = 15;
const WINDOW_SECONDS = 120;
const TONES = { good: "good", warning: "warn", bad: "bad" };

/** @typedef {Record<string, any>} Row One object of status.json. */
/** @typedef {string | Node | (string | Node)[]} Content */

/** @type {(value: number) => string} */
const count = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });

/** @type {(seconds: number) => string} */
function duration(seconds) {
  if (seconds === 0) return "0";
  if (seconds < 1e-3) return `${count(seconds * 1e6)} µs`;
  if (seconds < 1) return `${count(seconds * 1e3)} ms`;
  if (seconds < 120) return `${count(seconds)} s`;
  return seconds < 7200 ? `${count(seconds / 60)} min` : `${count(seconds / 3600)} h`;
}

/** @type {(tag: string, className: string, content?: Content) => HTMLElement} */
function element(tag, className, content = []) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...[content].flat());
  return node;
}

/** @type {(tone: string, text: string) => HTMLElement} */
const badge = (tone, text) => element("span", `badge ${tone}`, text);

/** A name that a client has chosen. It cannot turn the text around it, and a long one is cut.
 * @type {(text: string) => HTMLElement} */
const name = (text) => Object.assign(element("bdi", "", text), { title: text });

/** @type {(value: number) => Content} */
const alarming = (value) => element("span", value > 0 ? "alarm" : "", count(value));

/** @type {(pool: Row) => Content} */
function usage({ active, size, sharded, waiting }) {
  if (sharded) return element("span", "muted", "on its shards");
  if (size === 0) return count(active);
  const fill = element("span", active >= size || waiting > 0 ? "warn" : "good");
  fill.style.width = `${Math.min(100, (100 * active) / size)}%`;
  // The reserve pool comes on top of the size.
  const more = active > size ? `, and ${active - size} more` : "";
  return [element("span", "bar", fill), `${Math.min(active, size)} of ${size}${more}`];
}

/** @type {(host: Row) => HTMLElement} */
function hostBadge({ host, port, role, up, lag, lagging, active }) {
  if (!up) return badge("bad", `${host}:${port} down`);
  const state = role === "replica" && lag > 0 ? `replica, ${duration(lag)} behind` : role;
  const suffix = state === "unknown" ? "" : ` ${state}`;
  return badge(lagging ? "warn" : "good", `${host}:${port}${suffix}, ${active} in use`);
}

// `value` is given the totals now, and how each has grown a second since the last poll.
/** @type {{title: string, tone: string, floor: number, format: (value: number) => string,
 *   value: (now: Row, rate: Row) => number, note: (now: Row, rate: Row) => string}[]} */
const CHARTS = [
  {
    title: "Waiting clients",
    tone: "warn",
    floor: 2,
    format: count,
    value: (now) => now.waiting,
    note: (now) => `of ${count(now.clients)} connected`,
  },
  {
    title: "Average wait",
    tone: "violet",
    floor: 1e-3,
    format: duration,
    // When nobody is being served, the only waits are those still going on.
    value: (now, rate) => (rate.assignments > 0 ? rate.wait_time / rate.assignments : now.max_wait),
    note: (now) => (now.max_wait > 0 ? `longest ${duration(now.max_wait)}` : ""),
  },
  {
    title: "Transactions a second",
    tone: "blue",
    floor: 10,
    format: count,
    value: (_, rate) => rate.transactions,
    note: (_, rate) => `with ${count(rate.queries)} queries`,
  },
  {
    title: "Backends in use",
    tone: "good",
    floor: 2,
    format: count,
    value: (now) => now.backends_in_use,
    note: (now) => `of ${count(now.backends)} open`,
  },
];

/** @type {(row: Row) => Content} */
const statement = ({ query, query_id: id }) => (query === undefined ? element("span", "id", id) : name(query));

const LATELY = "Rates and averages cover the last 5 to 10 seconds.";

// A column is its heading, its cell and its classes. A narrow screen leaves out the "detail" ones,
// and a "name" wraps before it would push the figures out of sight. `id` lists the fields that tell
// a row from the others.
/** @type {{key: string, title: string, hint?: string, id: string[],
 *   columns: [string, (row: Row) => Content, string?][]}[]} */
const TABLES = [
  {
    key: "pools",
    title: "Pools",
    id: ["database", "user", "host"],
    columns: [
      ["Database", (row) => [
        name(row.database), element("span", "muted", row.host), " ", row.down ? badge("bad", "server down") : "",
      ], "name"],
      ["User", (row) => name(row.user), "name"],
      ["Mode", (row) => row.mode, "detail"],
      ["In use", usage],
      ["Pinned", (row) => count(row.pinned), "number detail"],
      ["Clients", (row) => count(row.clients), "number detail"],
      ["Waiting", (row) => alarming(row.waiting), "number"],
      ["Longest wait", (row) => duration(row.max_wait), "number detail"],
    ],
  },
  {
    key: "tenants",
    title: "Tenants",
    hint: LATELY,
    id: ["database", "tenant"],
    columns: [
      ["Tenant", (row) => [name(row.tenant), row.paused ? badge("warn", "paused") : ""], "name"],
      ["Database", (row) => name(row.shard ? `${row.database} / ${row.shard}` : row.database), "name"],
      ["Backends", (row) => count(row.active), "number"],
      ["Waiting", (row) => alarming(row.waiting), "number"],
      ["Average backends", (row) => count(row.recent_backends), "number detail"],
      ["Transactions a second", (row) => count(row.recent_transactions), "number detail"],
      ["Average wait", (row) => duration(row.recent_wait), "number detail"],
      ["Refused", (row) => alarming(row.recent_refusals), "number detail"],
    ],
  },
  {
    key: "holders",
    title: "Clients holding a backend",
    hint: "On the console, KILL_CLIENT with its id drops one.",
    id: ["client"],
    columns: [
      ["Client id", (row) => String(row.client)],
      ["Application", (row) => name(row.application), "name"],
      ["Address", (row) => name(row.address), "name"],
      ["Database", (row) => name(`${row.database} as ${row.user}`), "name detail"],
      ["Tenant", (row) => name(row.tenant), "name detail"],
      ["State", (row) => element("span", row.activity.includes("transaction") ? "alarm" : "", row.activity), "words"],
      ["Statement", statement, "name sql detail"],
      ["For", (row) => duration(row.age), "number"],
    ],
  },
  {
    key: "pins",
    title: "Pinned clients",
    id: ["client"],
    columns: [
      ["Client id", (row) => String(row.client)],
      ["Application", (row) => name(row.application), "name"],
      ["Address", (row) => name(row.address), "name detail"],
      ["Database", (row) => name(`${row.database} as ${row.user}`), "name detail"],
      ["Held by", (row) => row.reason, "words"],
      ["Backend pid", (row) => String(row.backend_pid), "number detail"],
      ["For", (row) => duration(row.age), "number"],
    ],
  },
  {
    key: "shards",
    title: "Shards and hosts",
    id: ["database", "shard"],
    columns: [
      ["Database", (row) => name(row.database), "name"],
      ["Shard", (row) => name(row.shard), "name"],
      ["Hosts", (row) => row.hosts.map(hostBadge), "name"],
      ["Busiest tenant", (row) => name(row.top_tenant), "name detail"],
      ["Tenants", (row) => count(row.tenants), "number detail"],
      ["Waiting", (row) => alarming(row.waiting), "number"],
      ["Transactions a second", (row) => count(row.recent_transactions), "number detail"],
    ],
  },
  {
    key: "queries",
    title: "Busiest statements",
    hint: "SHOW QUERIES on the console has each one's text and totals.",
    id: ["database", "query_id"],
    columns: [
      ["Statement", (row) => (row.query_id ? statement(row) : "(other)"), "name sql"],
      ["Database", (row) => name(row.database), "name detail"],
      ["Top tenant", (row) => name(row.top_tenant), "name detail"],
      ["Top application", (row) => name(row.top_application), "name detail"],
      ["Slow way", (row) => row.reason, "words detail"],
      ["Average backends", (row) => count(row.recent_backends), "number"],
      ["Calls a second", (row) => count(row.recent_calls), "number"],
      ["p99", (row) => duration(row.p99), "number detail"],
    ],
  },
  {
    key: "caches",
    title: "Result cache",
    id: ["database"],
    columns: [
      ["Database", (row) => name(row.database), "name"],
      ["State", (row) => row.reason || "in use", "words"],
      ["Hits", (row) => count(row.hits), "number"],
      ["Misses", (row) => count(row.misses), "number detail"],
      ["Server time saved", (row) => duration(row.saved), "number"],
      ["kB", (row) => count(row.bytes / 1024), "number detail"],
      ["Feed's lag", (row) => duration(row.lag), "number detail"],
    ],
  },
  {
    key: "uncached",
    title: "Why reads are not cached",
    hint: "SHOW CACHE on the console has each one's text.",
    id: ["database", "query_id"],
    columns: [
      ["Statement", statement, "name sql"],
      ["Database", (row) => name(row.database), "name detail"],
      ["Reason", (row) => row.reason, "words"],
    ],
  },
];

/** Whether the reader has selected any of the node's text.
 * @type {(node: Node) => boolean} */
function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

/** Gives `node` the content of `fresh`, unless that would take away a selection.
 * @type {(node: HTMLElement, fresh: HTMLElement) => void} */
function update(node, fresh) {
  const differs = node.innerHTML !== fresh.innerHTML;
  const held = differs && isSelected(node);
  if (differs && !held) node.replaceChildren(...fresh.childNodes);
  const className = held ? `${fresh.className} outdated` : fresh.className;
  if (node.className !== className) node.className = className;
}

/** @type {(node: HTMLElement, className: string, text: string) => void} */
const say = (node, className, text) => update(node, element("span", className, text));

/** Makes `parent` list the `fresh` elements, which it knows by their keys. It neither moves nor
 * removes one that is selected.
 * @type {(parent: HTMLElement, fresh: [string, HTMLElement][],
 *   merge: (node: HTMLElement, fresh: HTMLElement) => void) => void} */
function updateList(parent, fresh, merge) {
  const wanted = new Map(fresh);
  const known = new Map();
  for (const node of [...parent.children]) {
    if (wanted.has(node.dataset.key)) known.set(node.dataset.key, node);
    else if (isSelected(node)) node.classList.add("outdated");
    else node.remove();
  }
  let next = parent.firstElementChild;
  for (const [key, made] of wanted) {
    const node = known.get(key) ?? made;
    node.dataset.key = key;
    if (node !== made) merge(node, made);
    if (node === next || (node !== made && isSelected(node))) next = node.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}

/** @type {(template: string, parent: string) => HTMLElement} */
function instantiate(template, parent) {
  const node = document.getElementById(template).content.firstElementChild.cloneNode(true);
  return document.getElementById(parent).appendChild(node);
}

/** The smallest of 1, 2 or 5 times a power of ten that holds `value`.
 * @type {(value: number) => number} */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((step) => step * power >= value) ?? 10);
}

/** @type {(chart: typeof CHARTS[0]) => (time: number, now: Row, rate: Row, since: number) => void} */
function makeChart(chart) {
  const node = instantiate("chart", "charts");
  node.className = chart.tone;
  node.querySelector("figcaption").textContent = chart.title;
  /** @type {{time: number, since: number, value: number}[]} */
  let points = [];
  return (time, now, rate, since) => {
    const value = chart.value(now, rate);
    points = points.filter((point) => point.time < time && point.time >= time - WINDOW_SECONDS);
    points.push({ time, since, value });
    const top = roundUp(Math.max(chart.floor, ...points.map((point) => point.value)));
    const span = Math.max(FIRST_WINDOW_SECONDS, time - points[0].time);
    const x = (point) => 100 - (100 * (time - point.time)) / span;
    // A point joins the one before only if it was measured from there.
    const runs = [];
    points.forEach((point, index) => {
      if (point.since !== points[index - 1]?.time) runs.push([]);
      runs.at(-1).push(point);
    });
    const trace = (run) => run.map((point) => `${x(point)} ${100 - (100 * point.value) / top}`).join("L");
    node.querySelector(".line").setAttribute("d", runs.map((run) => `M${trace(run)}h0`).join(""));
    node.querySelector(".area").setAttribute("d", runs.map((run) => `M${x(run[0])} 100L${trace(run)}V100Z`).join(""));
    say(node.querySelector("strong"), "", chart.format(value));
    say(node.querySelector(".note"), "note muted", chart.note(now, rate));
    say(node.querySelector(".window"), "window", `last ${duration(Math.ceil(span / 5) * 5)}`);
    say(node.querySelector(".scale"), "scale", `0 to ${chart.format(top)}`);
  };
}

/** @type {(table: typeof TABLES[0]) => (status: Row) => void} */
function makeTable({ key, title, hint = "", id, columns }) {
  const node = instantiate("table", "tables");
  node.id = key;
  node.querySelector(".title").textContent = title;
  node.querySelector(".hint").textContent = hint;
  node.querySelector("tr").append(...columns.map(([heading, , kind = ""]) => element("th", kind, heading)));
  const body = node.querySelector("tbody");
  const draw = (row) => [
    JSON.stringify(id.map((field) => row[field])),
    element("tr", "", columns.map(([, cell, kind = ""]) => element("td", kind, cell(row)))),
  ];
  const merge = (row, fresh) => {
    row.className = "";
    [...fresh.cells].forEach((cell, index) => update(row.cells[index], cell));
  };
  return (status) => {
    const { total, rows } = status[key];
    updateList(body, rows.map(draw), merge);
    node.hidden = body.childElementCount === 0;
    const shown = rows.length < total ? `${rows.length} of ${count(total)}` : count(total);
    say(node.querySelector(".count"), "count muted", shown);
  };
}

/** Shows the problems, the first as the headline, on the page and in the tab's title.
 * @type {(state: string, health: string, headline: string, others: Row[]) => void} */
function summarize(state, health, headline, others) {
  const tone = TONES[health];
  document.title = health === "good" ? "pgbraid" : `${health === "bad" ? "✖" : "⚠"} ${headline} · pgbraid`;
  say(document.getElementById("state"), `badge ${tone}`, state);
  document.getElementById("summary").className = tone;
  const reason = document.getElementById("reason");
  say(reason, tone, headline);
  // While the reader holds on to the last headline, the new one stands below it.
  const listed = reason.textContent === headline ? others : [{ health, text: headline }, ...others];
  const items = listed.map(({ health, text }) => [text, element("li", TONES[health], text)]);
  updateList(document.getElementById("problems"), items, update);
}

const charts = CHARTS.map(makeChart);
const tables = TABLES.map(makeTable);

/** @type {(status: Row, before: Row | undefined) => void} */
function draw(status, before) {
  const { totals, version, workers } = status;
  document.body.classList.remove("stale");
  say(document.getElementById("about"), "muted", `${version} · ${workers} worker${workers === 1 ? "" : "s"}`);
  summarize(status.state, status.health, status.reason, status.problems.slice(1));
  for (const table of tables) table(status);
  if (!before || status.time <= before.time) return;
  // A total falls when the pooler restarts or drops a database.
  const growth = (key) => Math.max(0, totals[key] - before.totals[key]) / (status.time - before.time);
  const rate = Object.fromEntries(Object.keys(totals).map((key) => [key, growth(key)]));
  for (const chart of charts) chart(status.time, totals, rate, before.time);
}

function drawSilence() {
  document.body.classList.add("stale");
  summarize("no answer", "bad", "The pooler does not answer. These are the last figures it gave.", []);
}

/** @type {(before?: Row) => Promise<void>} */
async function poll(before) {
  // After a silence there is nothing to measure from, and so the charts get a gap.
  const silence = setTimeout(() => {
    before = undefined;
    drawSilence();
  }, SILENCE_MS);
  let status;
  try {
    const response = await fetch("status.json", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    status = await response.json();
  } catch {
    drawSilence();
  }
  clearTimeout(silence);
  setTimeout(poll, POLL_MS, status);
  if (status) draw(status, before);
}

poll();
