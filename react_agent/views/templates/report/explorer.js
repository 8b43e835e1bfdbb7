// Connects the form, the column headings, the pager and the clickable counts to the list of runs.

const PREVIEW_LENGTH = 200;
const TEXT_COLUMNS = ["reason", "input", "model"];
const compareText = new Intl.Collator("en", { numeric: true }).compare;

const form = byId("filters");
const headings = document.querySelectorAll("[data-sort]");
const state = { column: "time", descending: true, sorted: listedRuns, matching: [], page: 0 };

const currentFilters = () => Object.fromEntries(new FormData(form));
const pageSize = () => Number(byId("page-size").value);
const lastPage = () => Math.max(0, Math.ceil(state.matching.length / pageSize()) - 1);

function fillMenus() {
  for (const [field, valuesOf] of Object.entries(VALUES)) {
    const values = [...new Set(listedRuns.flatMap(valuesOf))].sort(compareText);
    const menu = form.elements[field];
    for (const value of values) menu.add(new Option(value, value));
    menu.parentElement.hidden = ["preset", "kind", "level"].includes(field) && values.length < 2;
  }
}

/** Sort by the chosen column. Runs with no value in it come last in either direction. */
function sortRuns() {
  const { column, descending } = state;
  const compare = TEXT_COLUMNS.includes(column) ? compareText : (a, b) => a - b;
  const known = listedRuns.filter((run) => run[column] !== undefined);
  known.sort((a, b) => compare(a[column], b[column]) * (descending ? -1 : 1));
  state.sorted = known.concat(listedRuns.filter((run) => run[column] === undefined));
  for (const heading of headings) {
    const direction = descending ? "descending" : "ascending";
    heading.setAttribute("aria-sort", heading.dataset.sort === column ? direction : "none");
  }
  filterRuns();
}

function filterRuns() {
  const active = Object.entries(currentFilters()).filter(([, value]) => value);
  const tests = active.map(([field, value]) => testFor(field, value));
  state.matching = state.sorted.filter((run) => tests.every((test) => test(run)));
  for (const control of form.elements) control.classList.toggle("active", Boolean(control.value));
  setDisabled(byId("clear"), !active.length);
  byId("status").textContent = statusText(active);
  showPage(0);
}

/** Says how many runs match, and which filters they match. */
function statusText(active) {
  const runs = state.matching;
  if (!active.length) return `${counted(runs.length, "run")}. Click one to open it.`;
  const filters = active.map(([field, value]) => {
    const control = form.elements[field];
    const label = control.labels[0].textContent.toLowerCase();
    return `${label} “${control.selectedOptions?.[0].text ?? value}”`;
  });
  const count = `${thousands(runs.length)} of ${counted(listedRuns.length, "run")}`;
  const sentence = `${count} ${runs.length === 1 ? "matches" : "match"} ${filters.join(" and ")}.`;
  const tool = form.elements.failedTool.value;
  const failures = runs.flatMap((run) => run.failures).filter((name) => name === tool).length;
  return failures ? `${sentence} In them, it failed ${counted(failures, "time")}.` : sentence;
}

function showPage(page) {
  state.page = page;
  const pattern = patternFor(form.elements.text.value);
  const runs = state.matching.slice(page * pageSize(), (page + 1) * pageSize());
  byId("run-table").tBodies[0].replaceChildren(...runs.map((run) => rowView(run, pattern)));
  byId("page-number").textContent = `Page ${thousands(page + 1)} of ${thousands(lastPage() + 1)}`;
  for (const button of document.querySelectorAll("[data-page]")) {
    setDisabled(button, pageFor(button) === page);
  }
  saveView();
}

/** A button that was really disabled would lose the focus, and the reader their place. */
const setDisabled = (button, isDisabled) => button.setAttribute("aria-disabled", isDisabled);

/** Turn the page. What was below the list stays where it is, so Next can be pressed again. */
function turnPage(button) {
  if (pageFor(button) === state.page) return;
  const { top } = button.getBoundingClientRect();
  showPage(pageFor(button));
  scrollBy(0, button.getBoundingClientRect().top - top);
}

/** What a reload brings back. It is kept in the tab's history, so no search text gets in a URL. */
function currentView() {
  const { column, descending, page } = state;
  return { filters: currentFilters(), column, descending, page, rows: pageSize() };
}

const saveView = () => history.replaceState(currentView(), "");

function restoreView({ filters, column, descending, page, rows }) {
  Object.assign(state, { column, descending });
  byId("page-size").value = rows;
  setFilters(filters);
  sortRuns();
  showPage(Math.min(page, lastPage()));
}

function pageFor(button) {
  const pages = { first: 0, previous: state.page - 1, next: state.page + 1, last: lastPage() };
  return Math.min(Math.max(pages[button.dataset.page], 0), lastPage());
}

/** The line under a question: the answer, or the place where the search matched. */
function previewOf(run, pattern) {
  const matched = pattern && searchedTexts(run).findLast((text) => pattern.test(text));
  const text = matched && matched !== run.input ? matched : (run.output ?? "");
  const start = Math.max(0, (pattern ? text.search(pattern) : 0) - 20);
  return (start ? "…" : "") + text.slice(start, start + PREVIEW_LENGTH);
}

function failureNote(run) {
  if (!run.failures.length) return null;
  const tools = [...new Set(run.failures)].join(", ");
  const outcome = run.finished ? ", and the run recovered" : "";
  return element("div", { class: "warning" }, `${tools} failed${outcome}`);
}

function rowView(run, pattern) {
  const title = highlighted((run.input || run.id).slice(0, PREVIEW_LENGTH), pattern);
  const question = element("button", { type: "button", class: "question", "aria-expanded": false }, title);
  const preview = element("div", { class: "preview ra-dim" }, highlighted(previewOf(run, pattern), pattern));
  const notes = joined(
    run.parentId && "nested",
    run.children.length && counted(run.children.length, "nested run"),
    run.correct !== undefined && `marked ${run.correct ? "right" : "wrong"}`,
  );
  const cells = {
    time: dateAndTime(run).slice(0, 16),
    reason: [reasonLabel(run.reason), notes && element("div", { class: "ra-dim" }, notes)],
    input: [question, preview, failureNote(run)],
    model: [element("div", {}, run.model), run.name && element("div", { class: "ra-dim" }, run.name)],
    iterations: thousands(run.iterations),
    elapsed: seconds(run.elapsed),
    cost: costOf(run),
  };

  let detail = null;
  function toggle(click) {
    if (click.detail > 1) return; // The second click of a double click would undo the first.
    detail?.remove();
    const cell = !detail && element("td", { colspan: headings.length }, runView(run, pattern));
    detail = cell ? element("tr", { class: "detail" }, cell) : null;
    if (detail) row.after(detail);
    question.setAttribute("aria-expanded", Boolean(detail));
  }
  const columns = Object.entries(cells).map(([name, content]) => element("td", { class: name }, content));
  const row = element("tr", { class: "row", click: toggle }, columns);
  return row;
}

/** Replace all the filters, so that the list holds exactly the runs that a count stood for. */
function setFilters(filters) {
  form.reset();
  for (const [field, value] of Object.entries(filters)) {
    const control = form.elements[field];
    control.value = value;
    // A count may cover only runs that the page left out, whose value the menu then lacks.
    if (control.selectedIndex === -1) control.add(new Option(value, value, false, true));
  }
  filterRuns();
}

form.addEventListener("input", filterRuns);
form.addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => setFilters({}));
byId("page-size").addEventListener("change", () => showPage(0));

for (const heading of headings) {
  heading.addEventListener("click", () => {
    const column = heading.dataset.sort;
    state.descending = column === state.column ? !state.descending : !TEXT_COLUMNS.includes(column);
    state.column = column;
    sortRuns();
  });
}

for (const button of document.querySelectorAll("[data-page]")) {
  button.addEventListener("click", () => turnPage(button));
}

for (const count of document.querySelectorAll("[data-filters]")) {
  count.addEventListener("click", () => {
    setFilters(JSON.parse(count.dataset.filters));
    byId("status").focus({ preventScroll: true });
    byId("runs").scrollIntoView();
  });
}

byId("group-by")?.addEventListener("change", ({ target }) => {
  for (const table of document.querySelectorAll("[data-group-by]")) {
    table.hidden = table.dataset.groupBy !== target.value;
  }
});

// Following a link within the page adds an entry to the history, which must have the view too.
addEventListener("hashchange", saveView);

fillMenus();
const isFresh = performance.getEntriesByType("navigation")[0]?.type === "navigate";
restoreView((!isFresh && history.state) || currentView());
