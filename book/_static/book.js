// Layout that CSS cannot decide alone: wide tables and formulas, and solutions in print.
"use strict";

// A table that is wider than the column becomes a list of labelled values for each row.
function stackWideTables() {
  const tables = [...document.querySelectorAll(".bd-article table:has(thead)")];
  tables.forEach((table) => table.classList.remove("stacked"));
  for (const table of tables.filter((table) => table.offsetWidth > table.parentElement.clientWidth + 1)) {
    const labels = [...table.tHead.rows[0].cells].map((cell) => cell.textContent.trim());
    for (const row of table.tBodies[0].rows) {
      [...row.cells].forEach((cell, index) => (cell.dataset.label = labels[index] ?? ""));
    }
    table.classList.add("stacked");
  }
}

// MathJax 3 cannot break lines, so a formula that is wider than the column is scaled down.
function scaleWideFormulas() {
  const formulas = [...document.querySelectorAll(".bd-article .math:has(mjx-math)")];
  formulas.forEach((formula) => (formula.style.fontSize = ""));
  // Measure all before scaling any, so that the page is laid out once.
  const scales = formulas.map((formula) => {
    const column = formula.closest("div, p, li, td, th, dd");
    return column.clientWidth / formula.querySelector("mjx-math").getBoundingClientRect().width;
  });
  formulas.forEach((formula, index) => {
    if (scales[index] > 0 && scales[index] < 1) formula.style.fontSize = `${Math.floor(98 * scales[index])}%`;
  });
}

function fitToColumn() {
  stackWideTables();
  scaleWideFormulas();
}

let pendingFrame;
function scheduleFit() {
  cancelAnimationFrame(pendingFrame);
  pendingFrame = requestAnimationFrame(fitToColumn);
}

addEventListener("load", async () => {
  stackWideTables();
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  fitToColumn();
  document.documentElement.dataset.fitted = "true";
});
addEventListener("resize", scheduleFit);
addEventListener("toggle", scheduleFit, true);

addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("details.solution:not([open])");
  folded.forEach((solution) => (solution.open = true));
  const restore = () => folded.forEach((solution) => (solution.open = false));
  addEventListener("afterprint", restore, { once: true });
});
