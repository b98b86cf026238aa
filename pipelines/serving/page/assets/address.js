// A view is all that the page shows. It stands after the # of the address, which no server's log receives.

const PAGES = ["home", "product", "cart", "results"];

function parsed(json) {
  try {
    return [JSON.parse(json)];
  } catch {
    return []; // an address that was cut short
  }
}

export function viewOf(hash) {
  const fields = new URLSearchParams(hash.slice(1));
  return {
    page: PAGES.includes(fields.get("page")) ? fields.get("page") : "home",
    user: fields.get("user") || null,
    item: fields.get("item"),
    cart: fields.getAll("cart"),
    // By page, the shelves that were chosen in place of its usual ones.
    shelves: Object.assign({}, ...fields.getAll("shelves").flatMap(parsed)),
    arms: Object.assign({}, ...fields.getAll("arms").flatMap(parsed)),
    rules: fields.getAll("rule").flatMap(parsed),
    unseen: fields.has("unseen"),
    variety: fields.getAll("variety").flatMap(parsed)[0] ?? null,
  };
}

export function addressOf(view) {
  const table = (name) => (Object.keys(view[name]).length ? [[name, JSON.stringify(view[name])]] : []);
  return `#${new URLSearchParams([
    ["page", view.page],
    ["user", view.user ?? ""],
    ...(view.item ? [["item", view.item]] : []),
    ...view.cart.map((item) => ["cart", item]),
    ...table("shelves"),
    ...table("arms"),
    ...view.rules.map((rule) => ["rule", JSON.stringify(rule)]),
    ...(view.unseen ? [["unseen", "1"]] : []),
    ...(view.variety === null ? [] : [["variety", view.variety]]),
  ])}`;
}
