// The address after # holds the program, device, search, order and open launch. The page is drawn from it alone, so
// links, reload and Back all work. Names are only ever set as text.

const data = JSON.parse(document.getElementById("data").textContent);
const PAGE = 200;
const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null && child !== undefined));
  return made;
}

function table(headings, rows, className = "") {
  const row = (tag, cells) => element("tr", {}, ...cells.map((c) => (c?.tagName === "TD" ? c : element(tag, {}, c))));
  const made = element("table", { className }, row("th", headings), ...rows.map((cells) => row("td", cells)));
  return element("div", { className: "scrolls" }, made);
}

// Text in which `commands` stand between backquotes.
const prose = (text) => text.split("`").map((part, index) => (index % 2 ? element("code", {}, part) : part));
const withoutQuotes = (text) => text.replaceAll('"', ""); // in a search they only mark a phrase
const count = (number) => number.toLocaleString("en");
const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
const times = (ratio) => (ratio === null ? "–" : `${ratio.toFixed(2)}x`);
const percent = (share) => (share === null ? "–" : `${Math.round(100 * share)}%`);

function duration(ns) {
  const [unit, scale] = ns >= 1e9 ? ["s", 1e9] : ns >= 1e6 ? ["ms", 1e6] : ["us", 1e3];
  return `${(ns / scale).toFixed(ns < 10 * scale ? 2 : 1)} ${unit}`;
}

const COLUMNS = {
  name: { title: "config_id", value: (launch) => launch.name },
  size: { title: "local size", value: (launch) => launch.size },
  time: { title: "time", value: (launch) => launch.time, show: duration, largestFirst: true },
  speedup: { title: "speed-up", value: (launch) => launch.speedup ?? 1, show: times, largestFirst: true },
  bandwidth: { title: "GB/s", value: (launch) => launch.bandwidth, show: (value) => value?.toFixed(1) ?? "–" },
  copy: { title: "of copy", value: (launch) => launch.copy, show: percent },
};

// The address

function currentView() {
  const given = new URLSearchParams(location.hash.slice(1));
  const sort = Object.hasOwn(COLUMNS, given.get("sort")) ? given.get("sort") : "speedup";
  const order = given.get("order") ?? (COLUMNS[sort].largestFirst ? "descending" : "ascending");
  const find = (name, among) => among.find(({ id }) => id === given.get(name));
  const named = { program: find("program", data.programs), device: find("device", data.devices) };
  const gone = Object.entries({ ...named, launch: find("launch", data.launches) }).find(([name, found]) => given.get(name) && !found);
  const story = named.program?.stories.find(({ kind }) => kind === given.get("seen")) ?? named.program?.stories[0];
  return { q: given.get("q") ?? "", sort, order, launch: given.get("launch"), ...named, story, gone: gone?.[0] };
}

function addressWith(changes) {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of Object.entries(changes)) {
    if (value) given.set(name, value);
    else given.delete(name);
  }
  return `#${given}`;
}

function go(changes, replace = false) {
  history[replace ? "replaceState" : "pushState"](null, "", addressWith(changes));
  draw();
}

// A link that keeps the order, and all else that `changes` does not name. `draw` keeps its address up to date.
function link(changes, ...children) {
  return element("a", { href: addressWith(changes), changes }, ...children);
}
const EVERYTHING = { program: null, seen: null, device: null, q: null, launch: null };

// The overview

function drawOverview() {
  const rows = data.devices.map((device) => {
    const name = link({ ...EVERYTHING, device: device.id }, device.name);
    // On a phone the list is far below, so a link that only filtered it would seem to do nothing.
    name.onclick = () => setTimeout(() => byId("list").scrollIntoView()); // after the jump, so Back returns here
    return [name, `${count(device.faster)} of ${count(device.launches)}`, times(device.mean), times(device.most)];
  });
  const cards = element("div", { className: "cards" }, ...data.programs.map(programCard));
  if (data.programs.length) byId("overview").append(element("h2", {}, "Programs"), cardsLegend(), cards);
  if (!rows.length) return;
  const meaning = "A speed-up compares the tuned size with today's: the size that the program passes, or else the driver's choice.";
  const devices = element("div", { id: "devices" }, table(["device", "launches faster", "geometric mean", "largest"], rows));
  byId("overview").append(element("h2", {}, "Devices"), element("p", {}, meaning), devices);
}

// One launch

function timingCell(label, [ns, relative, once, mark, winnerNs]) {
  if (relative === null) {
    const rejected = mark === "rejected";
    const title = `${label}: ${rejected ? "rejected" : "its output was checked, but it was not timed"}`;
    return element("td", { className: mark, title }, rejected ? "✕" : "·");
  }
  const shade = once ? "once" : relative < 1.03 ? "best" : relative < 1.15 ? "near" : relative < 1.5 ? "slow" : "bad";
  const title = once
    ? `${label}: ${duration(ns)} in its only launch, ${times(relative)} the winner's first launch`
    : `${label}: ${duration(ns)}, ${times(relative)} the winner's ${duration(winnerNs)} at that stage of the search`;
  const sign = { winner: "★ ", today: "○ " }[mark] ?? (once ? "~" : "");
  return element("td", { className: `${shade} ${mark}`, title }, sign + relative.toFixed(2));
}

function heatMap(sizes) {
  const cells = new Map(sizes.map(([size, ...timing]) => [size.join("x"), timing]));
  const columns = [...new Set(sizes.map(([size]) => size[0]))].sort((a, b) => a - b);
  const rests = [...new Map(sizes.map(([size]) => [size.slice(1).join("x"), size.slice(1)])).values()];
  rests.sort((a, b) => (a[1] ?? 0) - (b[1] ?? 0) || a[0] - b[0]);
  const rows = rests.map((rest) => [
    element("td", { className: "label" }, rest.join("x")),
    ...columns.map((x) => [x, ...rest].join("x")).map((size) => (cells.has(size) ? timingCell(size, cells.get(size)) : "")),
  ]);
  return table([["x", "y \\ x", "y, z \\ x"][rests[0].length], ...columns.map(String)], rows, "map grid");
}

function colourKey() {
  const shades = { best: "under 1.03", near: "under 1.15", slow: "under 1.5", bad: "1.5 or more", once: "~ launched once", rejected: "✕ rejected" };
  return element("p", { className: "key" }, ...Object.entries(shades).map(([className, text]) => element("span", { className }, text)));
}

function triedSections(launch) {
  if (launch.leftOut) return [element("p", {}, ...prose("The sizes tried were left out of this page. `lwstune show` prints them."))];
  const sections = [];
  if (launch.sizes.length || launch.others.length) {
    sections.push(element("h3", {}, "Time over the winner's"), colourKey());
    if (launch.sizes.length) sections.push(heatMap(launch.sizes));
    const others = launch.others.map(([name, ...timing]) => {
      const [ns, , , , winnerNs] = timing;
      return [name, timingCell(name, timing), duration(ns), duration(winnerNs)];
    });
    const heading = launch.hasSettings ? "best size of each setting" : "not on the map";
    if (others.length) sections.push(table([heading, "", "time", "winner's time then"], others, "map others"));
    const legend =
      "★ winner, ○ today's size. A size that was launched only once is compared with first launches, and is rough. " +
      "A figure under 1 was noise, or too small a gain to be sure of: a size must win a final round on fresh samples.";
    sections.push(element("p", {}, `${legend} ${launch.warning}`));
  }
  const rejected = launch.rejected.map(([names, status, reason]) => element("li", {}, `${names} (${status}): ${reason}`));
  if (rejected.length) sections.push(element("h3", {}, "Rejected"), element("ul", {}, ...rejected));
  return sections;
}

function details(launch) {
  const sections = [...launch.facts.map((fact) => element("p", {}, ...prose(fact))), ...triedSections(launch)];
  if (launch.history.length) {
    const title = launch.runs > launch.history.length ? `The last ${launch.history.length} of ${launch.runs} runs` : "History";
    const rows = launch.history.map(([ns, date, size, ...rest]) => [date, size, duration(ns), ...rest]);
    sections.push(element("h3", {}, title), table(["date", "size", "time", "search", "code", "driver", ""], rows));
  }
  return element("div", { className: "details" }, ...sections);
}

const hasSamples = (launch) => !launch.leftOut && ["sizes", "others", "rejected"].some((part) => launch[part].length);

function notesOn(launch) {
  const lack = hasSamples(launch) ? "" : launch.leftOut ? "heat map left out" : "imported without its samples";
  return [launch.apart, [...(users.get(launch.id) ?? [])].sort().join(", "), launch.servedTo, ...launch.caveats, lack].filter(Boolean);
}

function launchRow(launch, view) {
  const isOpen = launch.id === view.launch;
  const hasMore = hasSamples(launch) || launch.history.length;
  const device = data.devices.length > 1 && !view.device && !view.program ? [data.devices[launch.device].name] : [];
  const notes = element("small", {}, [...device, ...notesOn(launch)].join(" · ").replaceAll("`run`", "run"));
  const name = element("span", {}, element("code", {}, launch.name), notes);
  const figures = Object.entries(COLUMNS).slice(1).map(([key, { show = String }]) => element("span", {}, show(launch[key])));
  const line = element("a", { className: "line", href: addressWith({ launch: isOpen ? null : launch.id }) }, name, ...figures);
  const className = `launch${hasMore ? " has-more" : ""}${isOpen ? " open" : ""}`;
  line.setAttribute("aria-expanded", isOpen);
  line.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go({ launch: isOpen ? null : launch.id });
    byId(`launch-${launch.id}`)?.firstChild.focus();
  });
  return element("div", { className, id: `launch-${launch.id}` }, line, isOpen ? details(launch) : null);
}

// The list

const collator = new Intl.Collator("en", { numeric: true });
let shown = PAGE;
const users = new Map(); // the names of the programs that make a launch
for (const { name, stories } of data.programs) {
  for (const id of stories.flatMap((story) => story.rows)) users.set(id, (users.get(id) ?? new Set()).add(name));
}

function inScope({ story, device }) {
  const own = new Set(story?.rows);
  return data.launches.filter((launch) => (!story || own.has(launch.id)) && (!device || data.devices[launch.device] === device));
}

function matching(launches, { q, sort, order }) {
  const words = [...q.toLowerCase().matchAll(/"([^"]*)"?|\S+/g)].map(([word, quoted]) => quoted ?? withoutQuotes(word));
  const found = launches.filter((launch) => {
    launch.text ??= withoutQuotes([launch.name, data.devices[launch.device].name, ...notesOn(launch)].join("\n")).toLowerCase();
    return words.every((word) => launch.text.includes(word));
  });
  const sign = order === "descending" ? -1 : 1;
  return found.sort((one, other) => {
    const [a, b] = [one, other].map(COLUMNS[sort].value);
    if (a === null || b === null) return (a === null) - (b === null);
    return sign * (typeof a === "string" ? collator.compare(a, b) : a - b);
  });
}

const GONE = {
  launch: `That launch is not in this report: its code or driver has changed, it was pruned${data.leftOut ? ", or it was left out for room" : ""}.`,
  program: "That program is not in this report.",
  device: "That device is not in this report.",
};
let drawnStory;

function drawFrame(view) {
  byId("gone").hidden = !view.gone;
  byId("gone").textContent = GONE[view.gone] ?? "";
  byId("overview").hidden = Boolean(view.program);
  byId("program").hidden = !view.program;
  if (view.story !== drawnStory) byId("program").replaceChildren(...(view.story ? programPage(view.program, view.story) : []));
  drawnStory = view.story;
  document.title = view.program ? `${view.program.name} – lwstune report` : "lwstune report";
  byId("list-title").textContent = view.program ? "Its tuned launches" : "Launches";
  byId("filter").hidden = !view.device;
  byId("filter").textContent = `Only on ${view.device?.name} ✕`;
  for (const each of document.querySelectorAll("a")) if (each.changes) each.href = addressWith(each.changes);
}

function draw() {
  const view = currentView();
  const scope = inScope(view);
  const found = matching(scope, view);
  drawFrame(view);
  byId("list").hidden = !scope.length;
  if (byId("search").value !== view.q) byId("search").value = view.q;
  const all = counted(scope.length, "launch", "launches");
  byId("count").textContent = view.q.trim() ? `${count(found.length)} of ${all} match` : all;
  for (const button of byId("head").children) button.dataset.order = button.name === view.sort ? view.order : "";
  const rows = found.filter((launch, index) => index < shown || launch.id === view.launch);
  byId("launches").replaceChildren(...rows.map((launch) => launchRow(launch, view)));
  byId("more").hidden = rows.length === found.length;
  byId("more").textContent = `Show more (${count(found.length - rows.length)} left)`;
}

function drawOmissions() {
  const unmapped = data.launches.filter((launch) => launch.leftOut).length;
  const omissions = [
    data.leftOut &&
      `This list has the ${count(data.launches.length)} launches with the largest speed-up, and leaves out ` +
        `${count(data.leftOut)}. Narrow the report with \`--device\`, or use \`lwstune list\`.`,
    unmapped && `The last ${count(unmapped)} by speed-up have no heat map here; \`lwstune show\` prints any of them.`,
  ].filter(Boolean);
  byId("left-out").hidden = !omissions.length;
  byId("left-out").append(...prose(omissions.join(" ")));
}

function arrive() {
  draw();
  if (currentView().gone) scrollTo(0, 0);
  else document.querySelector(".launch.open")?.scrollIntoView();
}

function sortBy(sort) {
  const view = currentView();
  go({ sort, order: view.sort !== sort ? null : view.order === "ascending" ? "descending" : "ascending" });
  if (byId("top").getBoundingClientRect().top < 0) byId("top").scrollIntoView();
}

// One stretch of typing is one step for Back.
let typing = false;
byId("search").addEventListener("input", ({ target }) => {
  shown = PAGE;
  go({ q: target.value }, typing);
  typing = true;
});
byId("search").addEventListener("blur", () => (typing = false));
byId("more").addEventListener("click", () => {
  shown += 5 * PAGE;
  draw();
});
addEventListener("hashchange", () => {
  typing = false;
  arrive();
});
for (const [name, { title }] of Object.entries(COLUMNS)) {
  byId("head").append(element("button", { type: "button", name, onclick: () => sortBy(name) }, title));
}
byId("home").changes = EVERYTHING;
byId("filter").changes = { device: null };
drawOverview();
drawOmissions();
arrive();
