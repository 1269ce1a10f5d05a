const FILTER_FROM_ROWS = 8;
const byText = new Intl.Collator("en", { numeric: true }).compare;

function sort(table, heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const keyed = [...table.tBodies[0].rows].map((row) => {
    const text = row.cells[heading.cellIndex].textContent;
    return { row, text, number: parseFloat(text.replaceAll(",", "")) };
  });
  // A missing figure goes last in either direction.
  keyed.sort((a, b) =>
    heading.classList.contains("n")
      ? isNaN(a.number) - isNaN(b.number) || sign * (a.number - b.number) || 0
      : sign * byText(a.text, b.text),
  );
  for (const { row } of keyed) table.tBodies[0].append(row);
}

function filter(table, text) {
  const words = text.toLowerCase().split(/\s+/);
  for (const row of table.tBodies[0].rows) {
    const own = [...row.cells].map((cell) => cell.textContent.toLowerCase()).join(" ");
    row.hidden = !words.every((word) => own.includes(word));
  }
}

for (const table of document.querySelectorAll("section:not(.brief) table")) {
  for (const heading of table.tHead.rows[0].cells) {
    heading.tabIndex = 0;
    heading.addEventListener("click", () => sort(table, heading));
    heading.addEventListener("keydown", (event) => event.key === "Enter" && sort(table, heading));
  }
  if (table.tBodies[0].rows.length >= FILTER_FROM_ROWS) {
    const box = Object.assign(document.createElement("input"), {
      type: "search",
      placeholder: `Filter ${table.tBodies[0].rows.length} rows`,
      ariaLabel: "Filter the table below",
    });
    box.addEventListener("input", () => filter(table, box.value));
    table.parentNode.before(box);
  }
}
