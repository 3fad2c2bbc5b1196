// The interactive figures. Their data are computed by book/explore.ipynb; this file only draws them.
"use strict";

{
  const MARGIN = { l: 52, r: 12, t: 10, b: 44 };
  const PLOT_HEIGHT = 230;
  const PLAYBACK_INTERVAL_MS = 80;

  function getColours() {
    const style = getComputedStyle(document.documentElement);
    const read = (name) => style.getPropertyValue(name).trim();
    return {
      text: read("--pst-color-text-base"),
      points: read("--pst-color-text-muted"),
      grid: read("--pst-color-border"),
      primary: read("--pst-color-primary"),
      accent: read("--book-orange"),
    };
  }

  function appendElement(parent, tag, properties = {}) {
    return parent.appendChild(Object.assign(document.createElement(tag), properties));
  }

  function drawPlot(element, traces, xAxis, yAxis, shapes = []) {
    const colours = getColours();
    const makeAxis = ({ title, ...options }) => ({
      title: { text: title, standoff: 6 },
      fixedrange: true,
      zeroline: false,
      showgrid: false,
      showline: true,
      linecolor: colours.grid,
      ...options,
    });
    const layout = {
      height: PLOT_HEIGHT,
      width: element.clientWidth,
      margin: MARGIN,
      xaxis: makeAxis(xAxis),
      yaxis: makeAxis(yAxis),
      shapes,
      showlegend: false,
      barmode: "stack",
      bargap: 0.08,
      font: { color: colours.text, family: "system-ui, sans-serif", size: 12 },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
    };
    Plotly.react(element, traces, layout, { staticPlot: true });
  }

  const makePoints = (x, y, color, size = 5) => ({ x, y, mode: "markers", marker: { color, size } });
  const makeLine = (x, y, color, dash) => ({ x, y, mode: "lines", line: { color, dash, width: 2.5 } });
  const makeVerticalLine = (x, color) => ({
    type: "line", x0: x, x1: x, y0: 0, y1: 1, yref: "paper", line: { color, dash: "dot", width: 1.5 },
  });
  const formatPercent = (share) => `${(100 * share).toFixed(1)}%`;
  const formatCount = (value) => Math.round(value).toLocaleString("en-GB");

  function getRange(values) {
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return [low - 0.05 * (high - low), high + 0.05 * (high - low)];
  }

  function drawSeries(element, x, series, yRange) {
    const { points, primary } = getColours();
    drawPlot(
      element,
      [makePoints(x, series.y, points), makeLine([x[0], series.knot, x.at(-1)], series.heights, primary)],
      { title: "x" },
      { title: "y", range: yRange },
    );
  }

  // Each figure has a slider over `count` states. `draw` shows one, and returns a sentence about it.
  const FIGURES = {
    knot: (data) => ({
      label: "Knot",
      count: data.knots.length,
      initialIndex: data.initial_index,
      dragAxis: { range: getRange(data.x), values: data.knots },
      draw(index, top, bottom) {
        const { points, primary, accent } = getColours();
        const [knot, heights, rss] = [data.knots[index], data.heights[index], data.rss[index]];
        const xAxis = { title: data.x_label, range: getRange(data.x) };
        const shapes = [makeVerticalLine(knot, accent)];
        const fit = makeLine([data.x[0], knot, data.x.at(-1)], heights, primary);
        const traces = [makePoints(data.x, data.y, points), fit, makePoints([knot], [heights[1]], accent, 16)];
        drawPlot(top, traces, xAxis, { title: data.y_label, range: getRange(data.y) }, shapes);
        const profile = [makeLine(data.knots, data.rss, primary), makePoints([knot], [rss], accent, 16)];
        drawPlot(bottom, profile, xAxis, { title: "RSS", range: getRange(data.rss) }, shapes);
        const minimum = Math.min(...data.rss);
        const comparison = rss === minimum ? "No other knot does better." : `The best is ${formatCount(minimum)}.`;
        return `With the knot at ${knot}, the RSS is ${formatCount(rss)}. ${comparison}`;
      },
    }),

    null_distribution: (data) => ({
      label: "Searches",
      count: data.series.length,
      initialIndex: 0,
      hasPlayback: true,
      draw(index, top, bottom) {
        const { text, primary, accent } = getColours();
        const series = data.series[index];
        drawSeries(top, data.x, series, [-4, 4]);
        const statistics = data.series.slice(0, index + 1).map(({ statistic }) => statistic);
        const counts = data.bin_centres.map(() => 0);
        data.series.slice(0, index + 1).forEach(({ bin }) => (counts[bin] += 1));
        const expected = data.textbook_shares.map((share) => share * statistics.length);
        const color = counts.map((_, bin) => (bin === series.bin ? accent : primary));
        drawPlot(
          bottom,
          [{ type: "bar", x: data.bin_centres, y: counts, marker: { color } }, makeLine(data.bin_centres, expected, text)],
          { title: "F statistic of the best knot" },
          { title: "Searches", range: [0, Math.max(5, ...counts, ...expected) * 1.05] },
          [makeVerticalLine(data.critical_value, text)],
        );
        const rejections = statistics.filter((statistic) => statistic > data.critical_value).length;
        return (
          `Search ${index + 1} gives F = ${series.statistic.toFixed(1)}. So far the textbook test has found ` +
          `a bend in ${rejections} of ${index + 1} (${formatPercent(rejections / (index + 1))}).`
        );
      },
    }),

    serial_correlation: (data) => ({
      label: "Correlation",
      count: data.correlations.length,
      initialIndex: 0,
      draw(index, top, bottom) {
        const { points, primary, accent } = getColours();
        const { correlations, textbook, calibrated } = data;
        drawSeries(top, data.x, data.series[index], getRange(data.series.flatMap(({ y }) => y)));
        const correlation = correlations[index];
        const traces = [
          makeLine([0, correlations.at(-1)], [0.05, 0.05], points, "dash"),
          makeLine(correlations, textbook, accent),
          makeLine(correlations, calibrated, primary),
          makePoints([correlation, correlation], [textbook[index], calibrated[index]], [accent, primary], 12),
        ];
        const xAxis = { title: "Serial correlation", range: getRange(correlations) };
        drawPlot(bottom, traces, xAxis, { title: "False positives", range: [0, 1], tickformat: ".0%" });
        return (
          `At a correlation of ${correlation.toFixed(2)}, the textbook test finds a bend in ` +
          `${formatPercent(textbook[index])} of series, and the calibrated one in ${formatPercent(calibrated[index])}.`
        );
      },
    }),
  };

  function enableDragging(plot, { range, values }, setIndex) {
    function moveToPointer(event) {
      const { left, width } = plot.getBoundingClientRect();
      const fraction = (event.clientX - left - MARGIN.l) / (width - MARGIN.l - MARGIN.r);
      const distances = values.map((value) => Math.abs(value - range[0] - fraction * (range[1] - range[0])));
      setIndex(distances.indexOf(Math.min(...distances)));
    }
    plot.classList.add("draggable");
    plot.addEventListener("pointerdown", (event) => {
      plot.setPointerCapture(event.pointerId);
      moveToPointer(event);
    });
    plot.addEventListener("pointermove", (event) => plot.hasPointerCapture(event.pointerId) && moveToPointer(event));
  }

  function addPlaybackButtons(controls, slider, setIndex) {
    let timer = null;
    const advance = () => setIndex(slider.valueAsNumber + 1);
    function togglePlayback() {
      if (timer === null && slider.value === slider.max) setIndex(0);
      const playFrame = () => (slider.value === slider.max ? togglePlayback() : advance());
      timer = timer === null ? setInterval(playFrame, PLAYBACK_INTERVAL_MS) : (clearInterval(timer), null);
      playButton.textContent = timer === null ? "Play" : "Pause";
    }
    appendElement(controls, "button", { textContent: "Next", onclick: advance });
    const playButton = appendElement(controls, "button", { textContent: "Play", onclick: togglePlayback });
  }

  function mountFigure(container) {
    const data = JSON.parse(container.dataset.figure);
    const figure = FIGURES[data.kind](data);
    const plots = [0, 1].map(() => appendElement(container, "div", { className: "plot", ariaHidden: "true" }));
    const controls = appendElement(container, "div", { className: "controls" });
    const label = appendElement(controls, "label", { textContent: figure.label });
    const slider = appendElement(label, "input", { type: "range", max: figure.count - 1, value: figure.initialIndex });
    const status = appendElement(container, "output");
    function redraw() {
      if (!container.clientWidth) return; // hidden, as in print
      status.textContent = slider.ariaValueText = figure.draw(slider.valueAsNumber, ...plots);
    }
    function setIndex(index) {
      slider.value = index;
      redraw();
    }
    slider.addEventListener("input", redraw);
    if (figure.dragAxis) plots.forEach((plot) => enableDragging(plot, figure.dragAxis, setIndex));
    if (figure.hasPlayback) addPlaybackButtons(controls, slider, setIndex);
    let drawnWidth = 0;
    new ResizeObserver(() => {
      if (container.clientWidth !== drawnWidth) requestAnimationFrame(redraw);
      drawnWidth = container.clientWidth;
    }).observe(container);
    new MutationObserver(redraw).observe(document.documentElement, { attributeFilter: ["data-theme"] });
    // On screen this takes the place of the static image, above the caption that they share.
    container.closest(".cell_output").querySelector("figure img").after(container);
  }

  document.querySelectorAll(".interactive-figure").forEach(mountFigure);
}
