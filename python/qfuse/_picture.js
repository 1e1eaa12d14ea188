// Links findings and boxes both ways, and zooms the graphs.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const centre = { block: "center", inline: "center" };
const clear = () => all(".chosen, .focused").forEach((each) => each.classList.remove("chosen", "focused"));

function choose(article) {
  const { side, number } = article.dataset;
  clear();
  const boxes = all(`#${side} [data-findings~="${number}"]`);
  [article, ...boxes].forEach((each) => each.classList.add("chosen"));
  document.getElementById(side).classList.add("focused");
  return boxes;
}

for (const article of all("article")) {
  let next = 0;
  article.addEventListener("click", (event) => {
    const boxes = choose(article);
    if (!event.target.closest("details")) boxes[next++ % boxes.length]?.scrollIntoView(centre);
  });
}

for (const pane of all("section")) {
  const picture = pane.querySelector("svg");
  const zoom = (factor) => (picture.style.width = `${picture.clientWidth * factor}px`);
  // Fit the width, as long as the labels stay readable.
  zoom(Math.min(1, Math.max(0.7, (pane.clientWidth - 20) / picture.clientWidth)));
  pane.querySelector(".step")?.scrollIntoView({ block: "nearest", inline: "center" });
  for (const button of all("[data-zoom]", pane))
    button.addEventListener("click", () => zoom(button.dataset.zoom));
  picture.addEventListener("click", (event) => {
    const number = event.target.closest(".step")?.dataset.findings.split(" ")[0];
    const article = document.querySelector(`article[data-side="${pane.id}"][data-number="${number}"]`);
    if (!article) return clear();
    choose(article);
    article.scrollIntoView({ block: "nearest" });
  });
}
