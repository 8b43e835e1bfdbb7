// Holds the runs, and selects those that match the form's filters.

const NONE = "(none)";
const SHORTEST_ID_PREFIX = 8;

const allRuns = JSON.parse(byId("run-data").textContent);
const listedRuns = allRuns.filter((run) => run.listed);
const runsById = new Map(allRuns.map((run) => [run.id, run]));

/** Upper case ignores case as Python's `casefold` does. Lower case would keep ß and ς apart. */
const folded = (text) => text.normalize().toUpperCase();

function searchedTexts(run) {
  const steps = (run.steps ?? []).flatMap((step) => [step.observation, step.error]);
  return [run.input, run.output, ...steps].filter(Boolean);
}

for (const run of allRuns) run.children = [];
for (const run of allRuns.toSorted((a, b) => a.time - b.time)) {
  run.parent = runsById.get(run.parentId);
  run.parent?.children.push(run);
}
for (const run of listedRuns) run.searched = searchedTexts(run).map(folded);

/** For each menu that lists values from the runs: the values that one run has. */
const VALUES = {
  reason: (run) => [run.reason],
  name: (run) => [run.name || NONE],
  model: (run) => [run.model || NONE],
  tag: (run) => (run.tags.length ? run.tags : [NONE]),
  failedTool: (run) => run.failures,
  tool: (run) => run.tools,
  preset: (run) => [run.preset || NONE],
  kind: (run) => [run.kind],
  level: (run) => [run.parentId ? "nested" : "outermost"],
};

const OUTCOMES = {
  finished: (run) => run.finished,
  stopped: (run) => !run.finished,
  unanswered: (run) => !run.answered,
  recovered: (run) => run.finished && run.failures.length > 0,
  right: (run) => run.correct === true,
  wrong: (run) => run.correct === false,
};

/** The test that a run must pass, for one field of the form and its value. */
function testFor(field, value) {
  const startOfDay = () => Date.parse(value) / 1000;
  if (field === "outcome") return OUTCOMES[value];
  if (field === "from") return (run) => run.time >= startOfDay();
  if (field === "to") return (run) => run.time < startOfDay() + 86400;
  if (field !== "text") return (run) => VALUES[field](run).includes(value);
  const typed = value.trim();
  const wanted = folded(typed);
  const hasId = (run) => typed.length >= SHORTEST_ID_PREFIX && run.id.startsWith(typed);
  return (run) => !typed || hasId(run) || run.searched.some((text) => text.includes(wanted));
}

/** A pattern for showing where a search matched, or null if nothing is searched for. */
function patternFor(typed) {
  const literal = typed.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return literal ? new RegExp(`(${literal})`, "iu") : null;
}

/** The text as a list of nodes, with its first matches marked. */
function highlighted(text, pattern) {
  const parts = pattern ? text.split(pattern, 200) : [text];
  const rest = text.slice(parts.join("").length);
  return [parts.map((part, place) => (place % 2 ? element("mark", {}, part) : part)), rest];
}
