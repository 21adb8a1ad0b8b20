// A table that can be refreshed while somebody uses it: rows keep their nodes, and cells that are the same stay.

import { fill, h, patch } from "./dom.js";

/**
 * A column is {title, cell(row), class}, or false to be left out. `key(row)` tells rows apart.
 * Returns the element, and update(rows); until that is called, the table says that it is loading.
 */
export function table(allColumns, key, ifEmpty) {
  const columns = allColumns.filter(Boolean);
  const titleOf = (column) => column.title ?? h("span", { class: "unseen" }, "Actions");
  const titles = columns.map((column) => h("th", { scope: "col", class: column.class }, titleOf(column)));
  const body = h("tbody");
  const grid = h("table", { class: "rows", hidden: true }, h("thead", {}, h("tr", {}, titles)), body);
  const note = h("p", { class: "empty" }, "Loading…");
  let shown = new Map();

  function update(rows) {
    const next = new Map(rows.map((row) => [key(row), shown.get(key(row)) ?? h("tr")]));
    for (const [name, line] of shown) if (!next.has(name)) line.remove();
    rows.forEach((row, index) => {
      const line = next.get(key(row));
      patch(
        line,
        columns.map((column) => h("td", { class: column.class, "data-title": column.title }, column.cell(row))),
      );
      if (body.children[index] !== line) body.insertBefore(line, body.children[index] ?? null);
    });
    shown = next;
    grid.hidden = rows.length === 0;
    fill(note, ifEmpty).hidden = rows.length > 0;
  }

  return { element: h("div", { class: "scroller" }, grid, note), update };
}
