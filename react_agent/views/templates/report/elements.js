// Builds elements and formats values. Text is only ever added as text nodes, never as HTML.

const byId = (id) => document.getElementById(id);

/** An element with these attributes and children. A function is taken as an event listener. */
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (value !== undefined) made.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) made.append(child);
  return made;
}

const dim = (...children) => element("span", { class: "ra-dim" }, children);
const link = (text, click) => element("button", { type: "button", class: "ra-link", click }, text);

const thousands = new Intl.NumberFormat("en").format;
const counted = (number, noun) => `${thousands(number)} ${noun}${number === 1 ? "" : "s"}`;
const dateAndTime = (run) => new Date(run.time * 1000).toISOString().replace("T", " ");

function seconds(value = 0) {
  return `${value >= 100 ? thousands(Math.round(value)) : value.toFixed(value < 0.1 ? 3 : 2)}\u00a0s`;
}

/** The same form as `money` in views/text.py. */
function money(cost) {
  if (cost === undefined) return "unpriced";
  const places = cost > 0 && cost < 1 ? Math.max(4, 1 - Math.floor(Math.log10(cost))) : 2;
  const digits = Math.min(places, 20);
  return `$${cost.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

const costOf = (run) => (run.estimated && run.cost ? "~" : "") + money(run.cost);

const reasonTerms = new Map(
  [...document.querySelectorAll("#reason-terms dt")].map((term) => [
    term.textContent,
    { colour: term.dataset.colour, meaning: term.nextElementSibling.textContent },
  ]),
);

function reasonLabel(reason) {
  const { colour = "gray", meaning } = reasonTerms.get(reason) ?? {};
  const swatch = element("span", { class: "ra-swatch", style: `background: ${colour}` });
  return element("span", { title: meaning }, swatch, reason);
}
