// The chat widget's half in the browser. The kernel renders and escapes all HTML; see page.py.

const CHANNEL = "react_agent.chat";
const SLOW_REPLY_MS = 600;
const DOUBLE_CLICK_MS = 700;
const LONGEST_MESSAGE = 1_000_000;
const KERNEL_IS_BUSY = "Waiting for the kernel, which is busy with another cell.";

/** Sends messages to the kernel, and resolves each with the reason if it was refused. */
class Connection {
  #model;
  #transport;
  #waiting = new Map();

  constructor(model) {
    this.#model = model;
    this.whyOffline = watchKernel(model);
    model.on("msg:custom", ({ reply_to, refusal }) => {
      this.#waiting.get(reply_to)?.(refusal);
      this.#waiting.delete(reply_to);
    });
  }

  async request(message) {
    const request = Math.random().toString(36).slice(2);
    const reply = new Promise((resolve) => this.#waiting.set(request, resolve));
    this.#transport ??= this.#open();
    (await this.#transport).send({ ...message, request });
    return reply;
  }

  /** A widget's own messages queue behind a running cell, but those to a subshell do not. */
  async #open() {
    const kernel = this.#model.widget_manager?.kernel;
    if (!kernel?.supportsSubshells) return this.#model;
    const channel = kernel.createComm(CHANNEL);
    channel.commsOverSubshells = "perCommTarget";
    await channel.subshellStarted;
    channel.open({ key: this.#model.get("key") });
    return channel;
  }
}

/** The turns. It replaces only what has changed, and keeps folds and the scroll position. */
class Log {
  #element;
  #folds = new Map();
  #shown = new WeakMap();
  #followsEnd = true;

  constructor(element) {
    this.#element = element;
    element.addEventListener("click", ({ target }) => {
      const fold = target.closest("summary")?.parentElement;
      if (!fold) return;
      this.#folds.set(fold.dataset.fold, !fold.open);
      this.#followsEnd = false; // What was just unfolded must not scroll away.
    });
    let lastTop = 0;
    element.addEventListener("scroll", () => {
      const { scrollHeight, scrollTop, clientHeight } = element;
      if (scrollHeight - scrollTop - clientHeight < 40) this.#followsEnd = true;
      else if (scrollTop < lastTop) this.#followsEnd = false;
      lastTop = scrollTop;
    });
    new ResizeObserver(() => this.#followsEnd && this.scrollToEnd()).observe(element);
  }

  show(sections) {
    for (const [section, items] of sections) {
      while (section.children.length > items.length) section.lastElementChild.remove();
      items.forEach((html, at) => {
        this.#fill(section.children[at] ?? section.appendChild(document.createElement("div")), html);
      });
    }
    if (this.#followsEnd) this.scrollToEnd();
  }

  scrollToEnd() {
    this.#followsEnd = true;
    this.#element.scrollTop = this.#element.scrollHeight;
  }

  #fill(item, html) {
    if (this.#shown.get(item) === html) return;
    this.#shown.set(item, html);
    const scrolled = [...item.querySelectorAll(".ra-scroll")].map((box) => box.scrollTop);
    item.innerHTML = html;
    // Innermost first, so that a turn's steps stay in view if one of their folds was open.
    for (const fold of [...item.querySelectorAll("details")].reverse()) {
      const holdsOpenFold = fold.querySelector("details[open]") !== null;
      fold.open = this.#folds.get(fold.dataset.fold) ?? (fold.open || holdsOpenFold);
    }
    item.querySelectorAll(".ra-scroll").forEach((box, at) => (box.scrollTop = scrolled[at] ?? 0));
  }
}

/** One place where the widget is displayed. */
class View {
  #model;
  #connection;
  #root;
  #parts = {};
  #log;
  #pending = new Set();
  #status = {};
  #statusAt = 0;
  #question = null;
  #decidedAt = -Infinity;
  #lastSent = "";

  constructor(model, connection, root) {
    this.#model = model;
    this.#connection = connection;
    this.#root = root;
    root.innerHTML = model.get("markup");
    addHidingStyle(model, root);
    for (const part of root.querySelectorAll("[data-part]")) this.#parts[part.dataset.part] = part;
    this.#log = new Log(this.#parts.log);
    this.#listen();
    this.#showTurns();
    this.#showStatus();
    if (this.#status.turn) this.#request({ type: "refresh" }); // The clock's reading may be old.
  }

  #listen() {
    const { message, edit, reason, send, stop, resume, retry, allow, refuse } = this.#parts;
    this.#model.on("change:turns change:live change:draft", () => this.#showTurns());
    this.#model.on("change:status", () => this.#showStatus());
    this.#model.on("msg:custom", ({ unsent }) => unsent && this.#restore(unsent));
    const actions = [
      [send, () => this.#send()],
      [stop, () => this.#request({ type: "stop", turn: this.#status.turn })],
      [resume, () => this.#request({ type: "continue", run: this.#status.continuable })],
      [retry, () => this.#retry()],
      [allow, () => this.#decide(true)],
      [refuse, () => this.#decide(false)],
    ];
    for (const [button, action] of actions) {
      button.addEventListener("click", (event) => {
        if (event.detail > 1) return; // The second click of a double click.
        message.focus({ preventScroll: true });
        action();
      });
    }
    reason.addEventListener("keydown", ({ key, isComposing }) => {
      if (key === "Enter" && !isComposing) refuse.click();
    });
    message.addEventListener("keydown", (event) => {
      if (event.key === "ArrowUp") this.#restore(this.#lastSent);
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault(); // In JupyterLab, Shift+Enter would not start a line by itself.
      if (event.shiftKey) startNewLine(message);
      else if (!send.disabled) this.#send();
    });
    for (const box of [message, edit]) box.addEventListener("input", () => fitToText(box));
  }

  async #send() {
    const box = this.#parts.message;
    const text = box.value;
    if (!text.trim()) return;
    if (text.length > LONGEST_MESSAGE) {
      this.#parts.problem.textContent = "A message may have at most a million characters.";
      return;
    }
    this.#lastSent = text;
    box.value = "";
    fitToText(box);
    this.#log.scrollToEnd();
    if (await this.#request({ type: "send", text })) this.#restore(text);
  }

  #retry() {
    const box = this.#parts.message;
    if (box.value === this.#status.unsent) box.value = "";
    this.#request({ type: "retry" });
  }

  #restore(text) {
    this.#parts.message.value ||= text;
    fitToText(this.#parts.message);
  }

  async #decide(allowed) {
    const { edit, reason } = this.#parts;
    const { id, input } = this.#question;
    this.#decidedAt = performance.now();
    const decision = { allowed, edit: edit.value === input ? null : edit.value, reason: reason.value };
    if (await this.#request({ type: "decide", question: id, ...decision })) edit.focus();
  }

  async #request(message) {
    const pending = { ...message, since: performance.now() };
    this.#pending.add(pending);
    this.#parts.problem.textContent = "";
    this.tick();
    const refusal = await this.#connection.request(message).catch(() => KERNEL_IS_GONE);
    this.#pending.delete(pending);
    this.#parts.problem.textContent = refusal ?? "";
    this.tick();
    return refusal;
  }

  #showTurns() {
    const { turns, live, draft } = this.#parts;
    this.#log.show([
      [turns, this.#model.get("turns")],
      [live, this.#model.get("live")],
      [draft, [this.#model.get("draft")]],
    ]);
  }

  #showStatus() {
    const { approval, title, hint, edit, reason, spending, message, problem } = this.#parts;
    this.#status = this.#model.get("status");
    this.#statusAt = performance.now();
    spending.textContent = this.#status.spending;
    const question = this.#status.approval;
    if (question?.id !== this.#question?.id) {
      // Keys that were meant for one call's boxes must not go on into the next call's.
      if (approval.contains(document.activeElement)) message.focus({ preventScroll: true });
      approval.hidden = !question;
      title.textContent = question?.title ?? "";
      hint.textContent = question?.hint ?? "";
      edit.value = question?.input ?? "";
      reason.value = problem.textContent = "";
      fitToText(edit);
      this.#question = question && { id: question.id, input: edit.value };
    }
    this.tick();
  }

  /** Updates all that depends on the time: the clock, the wait for the kernel, and the buttons. */
  tick() {
    const { send, stop, resume, retry, allow, refuse, edit, waiting, clock } = this.#parts;
    const offline = this.#connection.whyOffline();
    if (offline === KERNEL_IS_GONE) {
      for (const { text } of this.#pending) if (text) this.#restore(text);
      this.#pending.clear();
    }
    // With no kernel, nothing that it last reported can be relied on.
    const [now, status, pending] = [performance.now(), offline ? {} : this.#status, [...this.#pending]];
    const awaits = (...types) => pending.some(({ type }) => types.includes(type));
    const isSlow = !offline && pending.some(({ since }) => now - since > SLOW_REPLY_MS);
    const seconds = Math.floor(status.seconds + (now - this.#statusAt) / 1000);
    setText(waiting, offline || (isSlow ? KERNEL_IS_BUSY : (status.waiting ?? "")));
    setText(clock, status.turn ? `${seconds} s` : "");
    this.#root.classList.toggle("ra-busy", Boolean(status.turn) || isSlow);
    this.#root.classList.toggle("ra-offline", Boolean(offline));
    send.disabled = resume.disabled = retry.disabled =
      Boolean(offline || status.turn) || awaits("send", "continue", "retry");
    stop.disabled = !status.turn || awaits("stop");
    resume.hidden = !status.continuable;
    retry.hidden = !status.can_retry;
    edit.readOnly = awaits("decide");
    allow.disabled = refuse.disabled =
      awaits("decide", "stop") || now - this.#decidedAt < DOUBLE_CLICK_MS;
  }
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function startNewLine(box) {
  box.setRangeText("\n", box.selectionStart, box.selectionEnd, "end");
  fitToText(box);
}

function fitToText(box) {
  box.style.height = "";
  if (box.scrollHeight > box.clientHeight) box.style.height = `${box.scrollHeight + 2}px`;
}

export default () => {
  let connection;
  return {
    initialize({ model }) {
      connection = new Connection(model);
      keepSavedCopy(model);
    },
    render({ model, el }) {
      const view = new View(model, connection, el);
      const timer = setInterval(() => view.tick(), 100);
      return () => clearInterval(timer);
    },
  };
};
