// A program's card and its page. The figures come worded from report/programs.py, and the tools from page.js.

const SEEN = { recorded: "Recording", learning: "Run that learned", run: "Run" };
const STATES = { changed: "changed", kept: "already at its best size", waiting: "not tuned yet", left: "left alone" };
const MOST_BARS = 60;
const MOST_NAMED = 3; // kernels in a sentence

const swatch = (className) => element("i", { className });
const launchCount = (number) => (number ? counted(number, "launch", "launches") : "");
const legend = (...items) => element("p", { className: "legend" }, ...items.map((item) => element("span", {}, ...item)));
const seconds = (time) => (time >= 7200 ? `${(time / 3600).toFixed(1)} h` : `${Number(time.toPrecision(3))} s`);

function bar(shares) {
  const piece = ([className, share]) => element("span", { className, style: `width: ${100 * share}%` });
  return element("div", { className: "bar" }, ...Object.entries(shares).map(piece));
}

function programCard(program) {
  const [story] = program.stories;
  const gain = element("span", { className: "gain" }, story.gain || (story.states.changed ? "not timed" : "no gain"));
  const seen = [SEEN[story.kind], story.date.slice(0, 10), story.isPartial && story.gain && "only some launches were timed"].filter(Boolean).join(", ");
  const card = link(
    { ...EVERYTHING, program: program.id },
    element("div", {}, element("span", { className: "name" }, program.name), gain),
    bar(story.bar),
    element("small", {}, program.device),
    element("small", {}, seen),
  );
  return Object.assign(card, { className: "card", onclick: () => setTimeout(() => scrollTo(0, 0)) });
}

function cardsLegend() {
  const words = { changed: "changed", saved: "saved by the change", ...STATES };
  const drawn = Object.entries(words).filter(([state]) => data.programs.some(({ stories }) => stories[0].bar[state]));
  return drawn.length ? legend(["Device time:"], ...drawn.map(([state, text]) => [swatch(state), text])) : "";
}

function figures(story) {
  const { run } = story;
  const which = story.isPartial ? "in the launches that were timed" : "in device time";
  const basis = run?.trials ? "the times of its trials" : "the times stored with the sizes";
  const found = [[story.gain || (story.states.changed ? "Not timed" : "No gain"), run ? `${which} over this run${story.gain ? `, by ${basis}` : ""}` : `gain to expect ${which}`]];
  if (run?.wall_gain) found.push([times(run.wall_gain), "by the wall clock, with the new sizes on and off in turn"]);
  if (story.launches) found.push([count(story.launches), `${story.launches === 1 ? "launch" : "launches"}${run ? ` in ${seconds(run.seconds)}` : ""}`]);
  if (run?.trials) {
    const result = run.learned ? `${counted(run.learned, "site")} settled` : "the next run goes on";
    found.push([`${run.cost_s.toFixed(2)} s`, `spent on ${counted(run.trials, "trial")}; ${result}`]);
  }
  if (run?.taken_back) found.push([counted(run.taken_back, "site"), "taken back, as the wall clock showed a loss"]);
  return element("div", { className: "figures" }, ...found.map(([figure, words]) => element("div", {}, element("b", {}, figure), words)));
}

// However many parts there are, the lines and the fold add up to the whole.
function parts(id, { lines, rest, restPercent }, describe) {
  const line = (part) =>
    element(
      "div",
      { className: "part" },
      element("b", {}, part.percent),
      element("code", {}, part.kernel),
      element("div", {}, ...describe(part)),
      element("span", {}, launchCount(part.launches), part.gain ? element("b", {}, part.gain) : null),
    );
  const fold = element("details", {}, element("summary", {}, `${restPercent} in ${count(rest.length)} more`.replace("untimed in", "and")), ...rest.map(line));
  return element("div", { id }, ...lines.map(line), rest.length ? fold : null);
}

function changes(part, story) {
  const open = ([launch, name, change]) => element("div", {}, link({ launch, q: null }, name), `: ${change}`);
  const found = part.rows.slice(0, 4).map(open);
  if (part.rows.length > 4) found.push(element("div", {}, `and ${count(part.rows.length - 4)} more, listed below`));
  if (!found.length) found.push(story.run?.trials ? "sizes that were on trial" : "sizes fitted from other shapes, or no longer stored");
  if (part.variants) found.push(element("small", {}, `${launchCount(part.variants)} ${story.run ? "ran" : "would run"} a variant`));
  return found;
}

// Stretches long enough for one launch more or less not to show.
function stretches(pace) {
  const whole = pace.at(-1)[0];
  const found = [];
  let from = pace[0];
  for (const to of pace.slice(1)) {
    const [time, launches, changed, trials] = to.map((value, index) => value - from[index]);
    if (time > 0 && (to === pace.at(-1) || (time >= whole / MOST_BARS && (launches >= 12 || time >= whole / 12)))) {
      found.push({ start: from[0], time, rate: Math.max(launches / time, 0), state: trials ? "waiting" : changed ? "changed" : "left" });
      from = to;
    }
  }
  return found;
}

function speedChart(story, title) {
  const found = story.run.pace.length > 2 ? stretches(story.run.pace) : [];
  const most = Math.max(0, ...found.map(({ rate }) => rate));
  if (found.filter(({ rate }) => rate).length < 3) return [];
  const unit = 2 * 10 ** Math.floor(Math.log10(most / 2));
  const top = Math.ceil(most / unit) * unit;
  const whole = story.run.pace.at(-1)[0];
  const round = (rate) => count(Number(rate.toPrecision(3)));
  const column = ({ start, time, rate, state }) =>
    element("span", {
      className: state,
      style: `width: ${(100 * time) / whole}%; height: ${(100 * rate) / top}%`,
      title: `${seconds(start)} to ${seconds(start + time)}: ${round(rate)} launches a second`,
    });
  const axis = (className, labels) => element("div", { className }, ...labels.map((label) => element("span", {}, label)));
  const plot = element("div", { className: "plot", role: "img", ariaLabel: `Up to ${round(most)} launches a second` }, ...found.map(column));
  const phases = { left: "its own sizes", waiting: "trials", changed: "new sizes" };
  const seen = Object.entries(phases).filter(([state]) => found.some((stretch) => stretch.state === state));
  return [
    element("h2", {}, title),
    legend(["Launches enqueued a second, with"], ...seen.map(([state, words]) => [swatch(state), words])),
    element("div", { className: "chart" }, axis("y", [top, top / 2, 0].map(round)), plot, axis("x", [0, whole / 2, whole].map(seconds))),
  ];
}

function programPage(program, story) {
  const tab = (each) => {
    const date = element("small", {}, each.date && `${each.date} UTC`);
    return Object.assign(link({ seen: each.kind, launch: null }, SEEN[each.kind], date), { ariaCurrent: String(each === story) });
  };
  const states = Object.entries(story.states).filter(([, share]) => share !== "untimed").map(([state, share]) => [swatch(state), element("b", {}, share), ` ${STATES[state]}`]);
  if (story.bar.saved) states.splice(1, 0, [swatch("saved"), "saved by the change"]);
  const never = story.untimedKernels.length > MOST_NAMED ? counted(story.untimedKernels.length, "kernel") : story.untimedKernels.join(", ");
  const untimed = [story.run?.untimed && launchCount(story.run.untimed), never && `every launch of ${never.replaceAll("`", "'")}`];
  const cure = story.run ? " `lwstune optimize` times every launch." : "";
  const missing = untimed.some(Boolean) ? `Not timed, and so in no share: ${untimed.filter(Boolean).join(", including ")}.${cure}` : "";
  const learning = program.stories.find((each) => each.kind === "learning" && each !== story);
  return [
    element("h1", {}, program.name),
    element("p", {}, program.device),
    element("nav", {}, ...program.stories.map(tab)),
    figures(story),
    element("h2", {}, "Where its device time goes"),
    story.isPartial ? element("p", { className: "warning" }, ...prose(missing)) : "",
    states.length ? bar(story.bar) : "",
    Object.assign(legend(...states), { id: "states" }),
    parts("kernels", story.kernels, (part) => [bar(part.bar)]),
    element("p", { className: "aside" }, "Shares are of the time that its kernels take at the program's own sizes. ", ...prose(story.isPartial ? "" : missing)),
    element("h2", {}, "What was changed"),
    story.changed.lines.length ? parts("changed", story.changed, (part) => changes(part, story)) : element("p", {}, "Nothing."),
    element("h2", {}, "What was left alone, and why"),
    story.left.lines.length ? parts("left", story.left, (part) => [swatch(part.state), ...prose(part.reason)]) : element("p", {}, "Nothing."),
    element("p", { className: "aside" }, ...prose(story.cure)),
    ...(story.run ? speedChart(story, "Speed over this run") : []),
    ...(learning ? speedChart(learning, "Speed over the run that learned") : []),
  ];
}
