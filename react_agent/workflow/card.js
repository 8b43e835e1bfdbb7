// The workflow card in the browser. The kernel renders and escapes all HTML; see card_widget.py.

const SLOW_REPLY_MS = 600;
const REFRESH_MS = 1500;

function render(model, el, whyOffline) {
  const card = document.createElement("div");
  addHidingStyle(model, el);
  el.append(card);
  let shown, slowReply, isRefreshing, wasOffline;

  function notify(text) {
    const notice = card.querySelector("[data-notice]");
    notice.textContent = text;
    notice.hidden = !text;
  }

  function disable() {
    for (const control of card.querySelectorAll("button, textarea")) control.disabled = true;
  }

  function show() {
    clearTimeout(slowReply);
    const editor = card.querySelector("[data-editor]:not([hidden]) textarea:enabled");
    const typed = editor && editor.value !== editor.defaultValue ? editor.value : "";
    shown = model.get("view");
    card.innerHTML = shown.html;
    if (typed) notify(`The run has moved on, and your text was not used. You wrote: ${typed}`);
  }

  /** The run may move on elsewhere. Only a card that can be seen asks, and once at a time. */
  function refresh() {
    const offline = whyOffline();
    if (offline) {
      clearTimeout(slowReply);
      disable();
      if (!shown.is_over) notify(offline);
      isRefreshing = false;
    } else if (wasOffline) {
      show();
    } else if (!shown.is_over && !isRefreshing && !document.hidden && card.offsetParent) {
      isRefreshing = true;
      model.send({ refresh: true });
    }
    wasOffline = offline;
  }

  function openEditor(name) {
    for (const editor of card.querySelectorAll("[data-editor]")) {
      editor.hidden = editor.dataset.editor !== name;
      if (!editor.hidden) editor.querySelector("textarea, button").focus();
    }
  }

  // One message holds the whole decision, and names the view that it was made on.
  function decide(button) {
    const text = button.closest("[data-editor]")?.querySelector("textarea")?.value ?? null;
    model.send({ view: shown.number, decision: button.dataset.decision || null, text });
    disable();
    const waiting = "Waiting for the kernel, which may be busy with another cell.";
    slowReply = setTimeout(() => notify(waiting), SLOW_REPLY_MS);
  }

  card.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    // The second half of a double click may land on the next review's button.
    if (!button || event.detail > 1) return;
    if ("opens" in button.dataset) openEditor(button.dataset.opens);
    else decide(button);
  });
  // Keys typed in an editor must not reach the notebook's shortcuts.
  card.dataset.lmSuppressShortcuts = "true";
  model.on("change:view", show);
  model.on("msg:custom", () => (isRefreshing = false));
  show();
  const timer = setInterval(refresh, REFRESH_MS);
  return () => clearInterval(timer);
}

export default () => {
  let whyOffline;
  return {
    initialize({ model }) {
      whyOffline = watchKernel(model);
      keepSavedCopy(model);
    },
    render: ({ model, el }) => render(model, el, whyOffline),
  };
};
