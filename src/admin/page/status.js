// Polls status.json and draws it. Names come from clients, so they only ever become text nodes.

const POLL_MS = 1000;
const TIMEOUT_MS = 8000;
// A chart starts with the shorter span and widens as it fills.
const FIRST_WINDOW_SECONDS = 15;
const WINDOW_SECONDS = 120;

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

/** @type {(value: number) => Content} */
const alarming = (value) => element("span", value > 0 ? "alarm" : "", count(value));

/** @type {(pool: Row) => Content} */
function usage({ active, size, sharded, waiting }) {
  if (sharded) return element("span", "muted", "on its shards");
  if (size === 0) return count(active);
  const fill = element("span", active >= size || waiting > 0 ? "warn" : "good");
  fill.style.width = `${Math.min(100, (100 * active) / size)}%`;
  return [element("span", "bar", fill), `${active} of ${size}`];
}

/** @type {(host: Row) => HTMLElement} */
function hostBadge({ host, port, role, up, lag }) {
  const state = role === "replica" && lag > 0 ? `replica, ${duration(lag)} behind` : role;
  const suffix = state === "unknown" ? "" : ` ${state}`;
  return badge(up ? "good" : "bad", `${host}:${port}${up ? suffix : " down"}`);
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

// A column is its heading, its cell and its classes. A narrow screen leaves out the "detail" ones,
// and a "name" wraps before it would push the figures out of sight.
/** @type {{key: string, title: string, columns: [string, (row: Row) => Content, string?][]}[]} */
const TABLES = [
  {
    key: "pools",
    title: "Pools",
    columns: [
      ["Database", (row) => [row.database, " ", row.down ? badge("bad", "server down") : ""], "name"],
      ["User", (row) => row.user],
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
    columns: [
      ["Tenant", (row) => [row.tenant, " ", row.paused ? badge("warn", "paused") : ""], "name"],
      ["Database", (row) => (row.shard ? `${row.database} / ${row.shard}` : row.database)],
      ["Backends", (row) => count(row.active), "number"],
      ["Waiting", (row) => alarming(row.waiting), "number"],
      ["Transactions", (row) => count(row.transactions), "number detail"],
      ["Backend time", (row) => duration(row.backend_time), "number detail"],
      ["Wait, p99", (row) => duration(row.wait_p99), "number detail"],
      ["Refused", (row) => alarming(row.refusals), "number detail"],
    ],
  },
  {
    key: "shards",
    title: "Shards",
    columns: [
      ["Database", (row) => row.database],
      ["Shard", (row) => row.shard],
      ["Hosts", (row) => row.hosts.map(hostBadge), "name"],
      ["Busiest tenant", (row) => row.top_tenant, "name detail"],
      ["Tenants", (row) => count(row.tenants), "number detail"],
      ["Backends", (row) => count(row.active), "number detail"],
      ["Waiting", (row) => alarming(row.waiting), "number"],
      ["Transactions", (row) => count(row.transactions), "number detail"],
    ],
  },
  {
    key: "pins",
    title: "Pinned clients",
    columns: [
      ["Client id", (row) => String(row.client)],
      ["Database", (row) => row.database, "detail"],
      ["User", (row) => row.user, "detail"],
      ["Application", (row) => row.application, "name"],
      ["Held by", (row) => row.reason, "name"],
      ["Backend pid", (row) => String(row.backend_pid), "number detail"],
      ["For", (row) => duration(row.age), "number"],
    ],
  },
];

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

/** @type {(chart: typeof CHARTS[0]) => (time: number, now: Row, rate: Row) => void} */
function makeChart(chart) {
  const node = instantiate("chart", "charts");
  node.className = chart.tone;
  node.querySelector("figcaption").textContent = chart.title;
  /** @type {{time: number, value: number}[]} */
  let points = [];
  return (time, now, rate) => {
    const value = chart.value(now, rate);
    points = points.filter((point) => point.time < time && point.time >= time - WINDOW_SECONDS);
    points.push({ time, value });
    const top = roundUp(Math.max(chart.floor, ...points.map((point) => point.value)));
    const span = Math.max(FIRST_WINDOW_SECONDS, time - points[0].time);
    const x = (point) => 100 - (100 * (time - point.time)) / span;
    const line = points.map((point) => `${x(point)} ${100 - (100 * point.value) / top}`).join("L");
    node.querySelector(".line").setAttribute("d", `M${line}`);
    node.querySelector(".area").setAttribute("d", `M${x(points[0])} 100L${line}V100Z`);
    node.querySelector("strong").textContent = chart.format(value);
    node.querySelector(".note").textContent = chart.note(now, rate);
    node.querySelector(".window").textContent = `last ${duration(Math.ceil(span / 5) * 5)}`;
    node.querySelector(".scale").textContent = `0 to ${chart.format(top)}`;
  };
}

/** @type {(table: typeof TABLES[0]) => (status: Row) => void} */
function makeTable({ key, title, columns }) {
  const node = instantiate("table", "tables");
  node.id = key;
  node.querySelector(".title").textContent = title;
  node.querySelector("tr").append(...columns.map(([name, , kind = ""]) => element("th", kind, name)));
  return (status) => {
    const { total, rows } = status[key];
    node.hidden = total === 0;
    node.querySelector(".count").textContent =
      rows.length < total ? `${rows.length} of ${count(total)}` : count(total);
    const cells = (row) => columns.map(([, cell, kind = ""]) => element("td", kind, cell(row)));
    node.querySelector("tbody").replaceChildren(...rows.map((row) => element("tr", "", cells(row))));
  };
}

/** @type {(id: string, className: string, text: string) => void} */
function say(id, className, text) {
  Object.assign(document.getElementById(id), { className, textContent: text });
}

/** The pools and hosts that are down, which the sentence may not be about.
 * @type {(status: Row) => string[]} */
function outages({ pools, shards }) {
  const hosts = shards.rows.flatMap((shard) => shard.hosts).filter((host) => !host.up);
  const names = pools.rows.filter((pool) => pool.down).map((pool) => pool.database);
  return [...new Set([...names, ...hosts.map(({ host, port }) => `${host}:${port}`)])];
}

const charts = CHARTS.map(makeChart);
const tables = TABLES.map(makeTable);

/** @type {(status: Row, before: Row | undefined) => void} */
function draw(status, before) {
  const { totals } = status;
  say("state", `badge ${status.state === "active" ? "good" : "warn"}`, status.state);
  say("about", "muted", `${status.version} · ${status.workers} worker${status.workers === 1 ? "" : "s"}`);
  const waiting = totals.waiting > 0 ? "warn" : "good";
  const down = outages(status);
  say("reason", down.length > 0 ? "bad" : waiting, status.reason);
  if (down.length > 0) {
    document.getElementById("reason").append(element("span", "outages", `Down: ${down.join(", ")}`));
  }
  for (const table of tables) table(status);
  if (!before || status.time <= before.time) return;
  // A total falls when the pooler restarts or drops a database.
  const growth = (key) => Math.max(0, totals[key] - before.totals[key]) / (status.time - before.time);
  const rate = Object.fromEntries(Object.keys(totals).map((key) => [key, growth(key)]));
  for (const chart of charts) chart(status.time, totals, rate);
}

/** @type {(before?: Row) => Promise<void>} */
async function poll(before) {
  let status;
  try {
    const response = await fetch("status.json", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    status = await response.json();
  } catch {
    say("state", "badge bad", "no answer");
    say("reason", "bad", "The pooler does not answer. These are the last figures it gave.");
  }
  document.body.classList.toggle("stale", !status);
  setTimeout(poll, POLL_MS, status);
  if (status) draw(status, before);
}

poll();
