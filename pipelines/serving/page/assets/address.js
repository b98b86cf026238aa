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
    // By shelf, what the merchandiser has changed.
    drafts: Object.assign({}, ...fields.getAll("drafts").flatMap(parsed)),
    // The changes that the service has yet to work into the drafts. No address holds them.
    edits: [],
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
    ...table("drafts"),
  ])}`;
}
