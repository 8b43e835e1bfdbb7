// Draws a run's model calls, tool calls and nested runs on its clock, against its limits.

// A time limit more than this many times the run's length would flatten the bars, so it is not drawn.
const FARTHEST_DEADLINE = 4;

/** For each limit: its label, how much of it a run used, and how to write an amount. */
const METERS = {
  max_execution_time: ["Time", (run) => run.elapsed, seconds],
  max_iterations: ["Iterations", (run) => run.iterations, thousands],
  max_cost: ["Cost", (run) => run.cost, money],
  max_tokens: ["Tokens", (run) => run.tokens, thousands],
  max_calls: ["Calls", (run) => run.modelCalls + run.toolCalls, thousands],
  max_model_calls: ["Model calls", (run) => run.modelCalls, thousands],
  max_tool_calls: ["Tool calls", (run) => run.toolCalls, thousands],
};

const TOOL_STYLES = { failed: "failed", unusable: "failed", refused: "cut", unfinished: "cut" };
const span = (label, style, start, end) => ({ label, style, start, end: Math.max(start, end) });
const percentOf = (part, whole) => `${Math.min(100, (100 * part) / whole || 0)}%`;

/** The steps of a continuation that have no times belong to the run that it went on from. */
function ownSteps(run) {
  return (run.steps ?? []).filter((step) =>
    run.kind === "continuation" ? step.repliedAt !== undefined : step.repliedAt || step.elapsed,
  );
}

function stepSpans(run) {
  const spans = [];
  let [clock, iteration] = [0, undefined];
  for (const step of ownSteps(run)) {
    const style = TOOL_STYLES[step.status];
    const tool = step.tool && (style ? `${step.tool} (${step.status})` : step.tool);
    if (step.repliedAt === undefined) {
      // An older record says only when each step ended.
      const label = `Model ${step.iteration}${tool ? ` and ${tool}` : ""}`;
      spans.push(span(label, style ?? "model-call", clock, step.elapsed));
    } else {
      if (step.iteration !== iteration) {
        spans.push(span(`Model ${step.iteration}`, "model-call", clock, step.repliedAt));
        clock = step.repliedAt;
      }
      const start = step.returnedAt === undefined ? clock : step.repliedAt;
      if (tool) spans.push(span(tool, style ?? "tool-call", start, step.returnedAt ?? step.elapsed));
    }
    [clock, iteration] = [step.elapsed, step.iteration];
  }
  return spans;
}

/** The calls that left no step: a model call that gave no reply, and the closing call. */
function endingSpans(run) {
  const spans = [];
  const lastStepEnd = ownSteps(run).at(-1)?.elapsed ?? 0;
  const stoppedAt = run.stoppedAt ?? lastStepEnd;
  if (run.stoppedAt !== undefined && run.iterations > (run.steps.at(-1)?.iteration ?? 0)) {
    spans.push(span(`Model ${run.iterations} (no reply)`, "cut", lastStepEnd, stoppedAt));
  }
  if (run.closingError) spans.push(span("Closing call (failed)", "failed", stoppedAt, run.elapsed));
  else if (run.answerSource === "generated") {
    spans.push(span("Closing call", "model-call", stoppedAt, run.elapsed));
  }
  return spans;
}

/**
 * Nested runs are placed by the time of day, counted back from their parent's end. The parent's
 * clock stands still while it waits for a person, so runs from before such a wait would start
 * below zero. Those are put one after another instead.
 */
function nestedSpans(run) {
  let next = 0;
  return run.children.map((child) => {
    const byTimeOfDay = child.time - child.elapsed - (run.time - run.elapsed);
    const start = byTimeOfDay < 0 ? next : Math.min(byTimeOfDay, run.elapsed);
    next = start + child.elapsed;
    const label = child.name ?? child.input?.slice(0, 40) ?? child.kind;
    return span(`↳ ${label}`, "nested", start, next);
  });
}

function limitMeters(run) {
  return Object.entries(METERS).map(([name, [label, measure, format]]) => {
    const [limit, used] = [run.limits[name], measure(run)];
    if (typeof limit !== "number") return null;
    const bar = element("div", { class: "span", style: `width: ${percentOf(used, limit)}` });
    const text = `${label}: ${format(used)} of ${format(limit)}`;
    const track = element("div", { class: "track" }, bar);
    return element("div", { class: "meter", title: name }, text, track);
  });
}

function timelineView(run) {
  const own = run.steps ? [...stepSpans(run), ...endingSpans(run)] : [];
  const spans = [...own, ...nestedSpans(run)].sort((a, b) => a.start - b.start);
  const meters = limitMeters(run).filter(Boolean);
  if (!spans.length && !meters.length) return null;

  const limit = run.limits.max_execution_time;
  const deadline = limit <= FARTHEST_DEADLINE * run.elapsed ? limit : undefined;
  const length = spans.reduce((most, { end }) => Math.max(most, end), deadline ?? run.elapsed);
  const rows = spans.map(({ label, style, start, end }) => {
    const place = `left: ${percentOf(start, length)}; width: ${percentOf(end - start, length)}`;
    const title = `${seconds(start)} to ${seconds(end)}`;
    const track = element(
      "div",
      { class: "track" },
      element("div", { class: `span ${style}`, style: place, title }),
      deadline && element("div", { class: "deadline", style: `left: ${percentOf(deadline, length)}` }),
    );
    return element("div", { class: "call" }, element("span", {}, label), track, dim(seconds(end - start)));
  });
  const end = length === deadline ? `time limit, ${seconds(deadline)}` : seconds(length);
  const axis = element("div", { class: "axis" }, dim("0 s"), dim(end));
  return [
    element("h3", {}, "Timeline"),
    element("div", { class: "meters" }, meters),
    spans.length && element("div", { class: "timeline" }, rows),
    spans.length && element("div", { class: "call" }, element("span", {}), axis, element("span", {})),
  ];
}
