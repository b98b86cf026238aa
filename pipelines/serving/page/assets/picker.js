// A text field with a list of suggestions, for mouse and keyboard: WAI-ARIA's combobox.

import { byId, element, text } from "./dom.js";

const PAUSE_MS = 150;

// `search(typed)` gives { options: [{ value, label, note }], footer }, and `choose(value)` takes one.
// With `strict`, Enter takes the first option; otherwise it leaves what was typed to the form.
export function picker(input, { search, choose, strict }) {
  const list = byId(input.getAttribute("aria-controls"));
  let [options, active, searched, timer] = [[], -1, null];

  function highlight(place) {
    active = place;
    const rows = [...list.querySelectorAll("[role=option]")];
    rows.forEach((row, at) => row.setAttribute("aria-selected", at === place));
    input.setAttribute("aria-activedescendant", rows[place]?.id ?? "");
    rows[place]?.scrollIntoView({ block: "nearest" });
  }

  function show(found, footer) {
    options = found;
    const row = ({ label, note }, place) =>
      element("li", { role: "option", id: `${list.id}-${place}` }, text("span.label", label), text("span.note", note));
    list.replaceChildren(...found.map(row), ...(footer ? [element("li.footer", { role: "status" }, footer)] : []));
    list.hidden = !list.children.length;
    input.setAttribute("aria-expanded", !list.hidden);
    highlight(strict ? 0 : -1);
  }

  function close() {
    clearTimeout(timer);
    searched = null;
    show([]);
  }

  async function look() {
    clearTimeout(timer);
    const typed = input.value;
    if (typed === searched) return;
    const { options: found, footer } = await search(typed.trim());
    if (typed !== input.value || typed === searched || document.activeElement !== input) return;
    searched = typed;
    show(found, footer);
  }

  function take(option) {
    close();
    return choose(option.value);
  }

  input.oninput = () => {
    clearTimeout(timer);
    highlight(-1);
    searched = null;
    timer = setTimeout(look, PAUSE_MS);
  };
  input.onfocus = input.onclick = look;
  input.onblur = close;
  input.onkeydown = async (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape" || (event.key === "Enter" && !strict && active < 0)) return close();
    if (event.isComposing || !(step || event.key === "Enter")) return;
    event.preventDefault();
    await look();
    if (step) highlight(Math.max(0, Math.min(active + step, options.length - 1)));
    else if (options[active]) await take(options[active]);
  };
  list.onmousedown = (event) => event.preventDefault(); // the field keeps the focus
  list.onclick = (event) => {
    const option = options[[...list.children].indexOf(event.target.closest("li"))];
    return option && take(option);
  };
}
