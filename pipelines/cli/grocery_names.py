"""Names for the demo's products. The grocery log has only categories, in a buyer's shorthand."""

import re

# A type that starts with one of these says little without its category.
_GRADES = {
    "mainstream",
    "value",
    "economy",
    "premium",
    "traditional",
    "lean",
    "primal",
    "enhanced",
    "regular",
}
_SHORTHAND = {
    r"fluid milk white only": "milk",
    r"soft drinks 12/18&15pk can car": "soft drinks, multipack of cans",
    r"sft drnk 2 liter btl carb incl": "soft drink",
    r"sft drnk sngl srv btl carb \(ex": "soft drink",
    r"dairy case 100% pure juice - o": "orange juice",
    r"mainstream wheat/multigrain br": "wheat bread",
    r"mainstream white bread": "white bread",
    r"spaghetti dry": "spaghetti",
    r"beans green: fs/whl/cut": "green beans",
    r"\biws\b": "sliced",
    r"\bfrzn\b": "frozen",
    r"\bchix\b": "chicken",
    r"\bsw gds:": "",
    r" ?\(bulk[&/]\w*\)?": "",
    r" - ": ", ",
}
_AMOUNT = re.compile(r"[\d.]+ ?(oz|lb|ga|ct|dz|l)\b")


def shelf_name(department: str, category: str, kind: str, size: str, brand: str) -> str:
    """A name that a shopper would understand.

    >>> shelf_name("MEAT", "BEEF", "LEAN", "", "National")
    'Beef, lean'
    >>> shelf_name("PRODUCE", "TROPICAL FRUIT", "BANANAS", "40 LB", "National")
    'Bananas'
    >>> shelf_name("GROCERY", "DRY NOODLES/PASTA", "SPAGHETTI DRY", "16 OZ", "Private")
    'Own-brand spaghetti 16 oz'
    """
    name, category = kind.lower(), category.lower()
    for shorthand, plain in _SHORTHAND.items():
        name = re.sub(shorthand, plain, name)
    words = re.findall(r"\w+", name)
    if not words:
        return category.capitalize() or "Unnamed"
    if words[0] in _GRADES and set(words).isdisjoint(category.split()):
        name = f"{category}, {name}"
    amount = _AMOUNT.search(size.lower())
    if amount and department != "PRODUCE":  # whose sizes are those of the wholesaler's case
        name = f"{name} {amount[0]}"
    if brand == "Private":
        name = f"own-brand {name}"
    return " ".join(name.split()).capitalize()
