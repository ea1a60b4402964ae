// The SVG and PNG buttons under each figure.
if (!window.qplSaves) {
  window.qplSaves = true;
  document.addEventListener("click", (event) => {
    const button = event.target.closest(".qpl-save button");
    const plot = button?.closest('[class*="st-key-chart-"]').querySelector(".js-plotly-plot");
    if (!plot) return;
    const { format, name } = button.dataset;
    window.Plotly.downloadImage(plot, {
      format,
      filename: name,
      width: plot.clientWidth,
      height: plot.clientHeight,
      scale: format === "png" ? 3 : 1,
    });
  });
}
