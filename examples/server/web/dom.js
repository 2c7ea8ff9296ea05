// Small helpers for drawing. Rows reach the page only as text, never as markup.

/**
 * @template {HTMLElement} [Found=HTMLElement]
 * @param {ParentNode} parent @param {string} selector @returns {Found}
 */
export function find(parent, selector) {
  return /** @type {Found} */ (parent.querySelector(selector));
}

/** @param {string} id */
export function instantiate(id) {
  /** @type {HTMLTemplateElement} */
  const template = find(document, `#${id}`);
  return document.importNode(find(template.content, "*"), true);
}

/**
 * Keeps one element for each row. Replacing them would lose the focus, and any click under way.
 * @template Row
 * @param {HTMLElement} list @param {string} template @param {readonly Row[]} rows
 * @param {(row: Row) => string} keyOf @param {(item: HTMLElement, row: Row) => void} draw
 */
export function drawList(list, template, rows, keyOf, draw) {
  const items = new Map([...list.querySelectorAll("li")].map((item) => [item.dataset.key, item]));
  const keys = new Set(rows.map(keyOf));
  for (const [key, item] of items) if (!keys.has(key ?? "")) item.remove();
  rows.forEach((row, index) => {
    const item = items.get(keyOf(row)) ?? instantiate(template);
    item.dataset.key = keyOf(row);
    draw(item, row);
    if (list.children[index] !== item) list.insertBefore(item, list.children[index] ?? null);
  });
}

/**
 * The label tells a screen reader which row the button belongs to.
 * @param {HTMLElement} item @param {string} selector @param {string} label @param {() => unknown} onclick
 */
export function setButton(item, selector, label, onclick) {
  return Object.assign(find(item, selector), { ariaLabel: label, onclick });
}

/** @param {HTMLElement} form @param {(text: string) => unknown} take */
export function onText(form, take) {
  form.onsubmit = (event) => {
    event.preventDefault();
    /** @type {HTMLInputElement} */
    const input = find(form, "input");
    if (input.value.trim()) take(input.value.trim());
    input.value = "";
  };
}

/** @param {string} text @param {boolean} isOwn */
export function bubble(text, isOwn) {
  return Object.assign(document.createElement("p"), { textContent: text, className: isOwn ? "own" : "" });
}

const DOUBLE_TAP_MS = 500;
const DOUBLE_TAP_PIXELS = 20;

/** A button of the class `once` changes what is under the pointer, so the second half of a double click must not land. */
export function ignoreSecondClicks() {
  /** @type {MouseEvent | undefined} */
  let first;
  /** @param {MouseEvent} click */
  function guard(click) {
    // A key's click has the count 0, and some touch screens count every tap as 1.
    if (click.detail === 0) return;
    const isNear =
      first && Math.hypot(click.clientX - first.clientX, click.clientY - first.clientY) < DOUBLE_TAP_PIXELS;
    if (first && isNear && (click.detail > 1 || click.timeStamp - first.timeStamp < DOUBLE_TAP_MS)) {
      click.preventDefault();
      click.stopPropagation();
    } else {
      first = click.target instanceof Element && click.target.matches(".once") ? click : undefined;
    }
  }
  addEventListener("click", guard, { capture: true });
}
