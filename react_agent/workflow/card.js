// The workflow card in the browser. The kernel renders and escapes all HTML; see card_widget.py.

const SLOW_REPLY_MS = 600;

function render({ model, el }) {
  const card = document.createElement("div");
  const hideSavedCopy = document.createElement("style");
  hideSavedCopy.textContent = model.get("hiding_style");
  el.append(hideSavedCopy, card);
  let shown, slowReply;

  function show() {
    clearTimeout(slowReply);
    shown = model.get("view");
    card.innerHTML = shown.html;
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
    for (const control of card.querySelectorAll("button, textarea")) control.disabled = true;
    slowReply = setTimeout(() => {
      const notice = card.querySelector("[data-notice]");
      notice.textContent = "Waiting for the kernel, which may be busy with another cell.";
      notice.hidden = false;
    }, SLOW_REPLY_MS);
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
  show();
  return () => model.off("change:view", show);
}

export default { render };
