"use strict";

const LOOK = {
  margin: { t: 10, r: 16, b: 44, l: 60 },
  font: { family: "system-ui, sans-serif" },
  legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
};
const detail = document.getElementById("detail");

function draw(root) {
  for (const chart of root.querySelectorAll(".chart")) {
    const { data, layout } = JSON.parse(chart.dataset.figure);
    Plotly.newPlot(chart, data, { ...LOOK, ...layout }, { displayModeBar: false, responsive: true });
  }
}

async function openDetail(id) {
  const packed = document.getElementById(`packed-${id}`);
  if (!packed) return;
  const bytes = Uint8Array.from(atob(packed.textContent), (letter) => letter.charCodeAt(0));
  const html = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  detail.querySelectorAll(".chart").forEach((chart) => Plotly.purge(chart));
  detail.firstElementChild.textContent = packed.dataset.name;
  detail.lastElementChild.innerHTML = html;
  detail.hidden = false;
  draw(detail);
}

function sortBy(heading) {
  const descending = heading.getAttribute("aria-sort") !== "descending";
  const body = heading.closest("table").tBodies[0];
  const number = (cell) => Number(cell.dataset.value) || 0;
  const compare = (a, b) => number(a) - number(b) || a.textContent.localeCompare(b.textContent);
  const order = (a, b) => (descending ? -1 : 1) * compare(a.cells[heading.cellIndex], b.cells[heading.cellIndex]);
  for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  body.append(...[...body.rows].sort(order));
}

document.addEventListener("click", async (event) => {
  const heading = event.target.closest("th");
  const link = event.target.closest("a[href^='#detail-']");
  if (heading) sortBy(heading);
  if (link) {
    await openDetail(link.hash.slice(1));
    detail.scrollIntoView();
  }
});

document.addEventListener("input", (event) => {
  const wanted = event.target.value.toLowerCase();
  for (const row of event.target.closest("section").querySelectorAll("tbody tr")) {
    row.hidden = !row.textContent.toLowerCase().includes(wanted);
  }
});

draw(document);
openDetail(location.hash.slice(1) || "detail-0");
