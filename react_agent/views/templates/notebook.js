// What the chat widget and the workflow's card share. See notebook_widget.py.

const KERNEL_IS_GONE = "Disconnected: the kernel has stopped or restarted. Run the cell again.";
const KERNEL_IS_AWAY = "Disconnected from the kernel. Trying to connect again.";

/** Returns a function that says why the widget cannot reach its kernel, or else returns "". */
function watchKernel(model) {
  const kernel = model.widget_manager?.kernel;
  let isGone = false;
  kernel?.statusChanged.connect((_, status) => {
    isGone ||= ["starting", "restarting", "autorestarting", "terminating", "dead"].includes(status);
  });
  return () => {
    if (isGone || kernel?.isDisposed) return KERNEL_IS_GONE;
    return kernel && kernel.connectionStatus !== "connected" ? KERNEL_IS_AWAY : "";
  };
}

/** Hides the saved copy for as long as this element is on the page. */
function addHidingStyle(model, element) {
  // A variable, because it is inherited even where a notebook isolates its outputs' styles.
  const style = element.appendChild(document.createElement("style"));
  style.textContent = `:root { --ra-saved-${model.get("key")}: none; }`;
}

/** After a page reload, JupyterLab no longer knows which output the kernel's updates are for. */
function keepSavedCopy(model) {
  function update() {
    const data = model.get("saved_copy");
    if (!data["text/html"]) return;
    for (const { outputs } of model.widget_manager?.context?.model.cells ?? []) {
      for (let at = 0; at < (outputs?.length ?? 0); at++) {
        const html = [outputs.get(at).data["text/html"] ?? ""].flat().join("");
        if (html.includes(`ra-saved-${model.get("key")}`) && html !== data["text/html"]) {
          outputs.set(at, { output_type: "display_data", data, metadata: {} });
        }
      }
    }
  }
  model.on("change:saved_copy", update);
  update();
}
