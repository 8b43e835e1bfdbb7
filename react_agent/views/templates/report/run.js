// Shows one open run: what it was asked and answered, its nested runs, its timeline and its steps.

const FOLDED_LENGTH = 600;
const ANSWER_LABELS = { generated: "Closing answer", forced: "Forced output" };

/** Text that starts folded if it is long, unless the search matches in the folded part. */
function foldingText(text, pattern) {
  const shown = element("div", { class: "ra-text long" });
  const show = (part) => shown.replaceChildren(...highlighted(part, pattern).flat());
  if (text.length <= FOLDED_LENGTH) {
    show(text);
    return shown;
  }
  let isWhole = Boolean(pattern?.test(text.slice(FOLDED_LENGTH - pattern.source.length)));
  const update = () => {
    show(isWhole ? text : `${text.slice(0, FOLDED_LENGTH)}…`);
    toggle.textContent = isWhole ? "Show less" : `Show all ${counted(text.length, "character")}`;
  };
  const toggle = link("", () => {
    isWhole = !isWhole;
    update();
  });
  update();
  return [shown, toggle];
}

/** A list of [label, text, class] entries, without those that have no text. */
function fieldList(entries, pattern) {
  const items = entries
    .filter(([, text]) => text)
    .map(([label, text, style]) => [
      element("dt", {}, label),
      element("dd", { class: style }, foldingText(text, pattern)),
    ]);
  return element("dl", { class: "fields" }, items);
}

const joined = (...parts) => parts.filter(Boolean).join(" · ");

function summaryView(run, pattern) {
  const meaning = reasonTerms.get(run.reason)?.meaning;
  const tokens = (run.estimated ? "~" : "") + counted(run.tokens, "token");
  const calls = [counted(run.modelCalls, "model call"), counted(run.toolCalls, "tool call")];
  const entries = [
    ["Question", run.input],
    [ANSWER_LABELS[run.answerSource] ?? "Answer", run.output],
    ["Reason", [run.reason, run.explanation ?? meaning].filter(Boolean).join(": ")],
    ["Details", run.details !== run.explanation && run.details, "code"],
    ["Decisions", run.decisions],
    ["Needs approval", run.pending, "code"],
    ["Closing error", run.closingError],
    ["Abandoned", run.abandoned],
    ["Used", joined(seconds(run.elapsed), tokens, costOf(run), ...calls)],
    ["Agent", joined(run.name, run.model, run.preset, run.kind !== "agent" && run.kind)],
    ["Tags", run.tags.join(", ")],
    ["Marked", run.correct !== undefined && (run.correct ? "right" : "wrong")],
    ["Ended", `${dateAndTime(run).slice(0, 19)} UTC`],
    ["Run", run.id, "code"],
    ["Continues", run.resumedId !== run.id && run.resumedId, "code"],
    ["Nested in", !run.parent && run.parentId, "code"],
  ];
  return fieldList(entries, pattern);
}

/** A table or a picture that a tool made. */
function previewView({ rows, omitted, image }) {
  if (image) return element("img", { class: "ra-artifact", src: image, alt: "A picture that a tool made" });
  if (!rows) return dim("A picture was too large to show.");
  const row = (cells, at) => element("tr", {}, cells.map((cell) => element(at ? "td" : "th", {}, cell)));
  const table = element("div", { class: "ra-artifact ra-grid", tabindex: 0 }, element("table", {}, rows.map(row)));
  return [table, omitted && dim(`Not shown: ${omitted}.`)];
}

/** The whole family of `current`, from its outermost run down. Clicking a run opens it. */
function treeView(current, open) {
  // Imported runs may name each other as parents, so both walks remember where they have been.
  const ancestors = new Set([current]);
  for (const run of ancestors) if (run.parent) ancestors.add(run.parent);
  const drawn = new Set();

  function node(run) {
    drawn.add(run);
    const title = joined(run.name, run.input?.slice(0, 80)) || run.id;
    const button = link(title, () => open(run));
    if (run === current) button.setAttribute("aria-current", "true");
    const facts = dim(reasonLabel(run.reason), ` · ${seconds(run.elapsed)} · ${costOf(run)}`);
    const children = run.children.filter((child) => !drawn.has(child)).map(node);
    const below = children.length && element("ul", {}, children);
    return element("li", {}, element("div", {}, button, " ", facts), below);
  }

  if (!current.parent && !current.children.length) return null;
  const root = [...ancestors].at(-1);
  return [element("h3", {}, "Nested runs"), element("ul", { class: "tree" }, node(root))];
}

function stepsView(run, pattern) {
  const notice = (...text) => element("p", { class: "notice" }, text);
  if (!run.steps) {
    const command = element("code", {}, `react-agent report ${run.id}`);
    return notice("This run's steps and full text did not fit on the page. To read them, run ", command);
  }
  const steps = run.steps.map((step, place) => {
    const isNewReply = step.iteration !== run.steps[place - 1]?.iteration;
    const entries = [
      [`Reply ${step.iteration}`, isNewReply && (step.reply || "(no text)")],
      ["Call", step.tool && `${step.tool}(${step.input ?? ""})`, "code"],
      ["Decision", step.decision],
      ["Status", !["ok", "answer"].includes(step.status) && step.status, "warning"],
      ["Observation", step.observation, "code"],
      ["Error", step.error, "code"],
      ["Traceback", step.traceback, "code"],
      ["Note", step.note],
      ["Confidence", step.confidence?.toString()],
      ["Used", step.tokens && joined(counted(step.tokens, "token"), costOf(step))],
    ];
    return element("div", { class: "step" }, fieldList(entries, pattern));
  });
  return [
    !run.hasText && notice("Its text was not stored, because the monitor has store_text=False."),
    steps.length && element("h3", {}, counted(steps.length, "step")),
    steps,
  ];
}

/** The view of a run. It changes to another run of the family when one is clicked in its tree. */
function runView(run, pattern) {
  const view = element("div", {});
  function open(shown) {
    const hadFocus = view.contains(document.activeElement);
    const previews = shown.previews?.map(previewView);
    const parts = [summaryView(shown, pattern), previews, timelineView(shown), stepsView(shown, pattern)];
    const tree = treeView(shown, open);
    view.replaceChildren(element("div", {}, tree, tree && element("h3", {}, "This run"), parts));
    if (hadFocus) view.querySelector("[aria-current]").focus();
  }
  open(run);
  return view;
}
