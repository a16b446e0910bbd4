// Keeps the menu to one row on a wide screen, and the chart's current tab in view on a narrow one.
// Without this script the menu wraps, and everything can still be reached.
(() => {
  const tab = document.querySelector(".banner .tabs [aria-current]");
  if (tab) tab.parentElement.scrollLeft = tab.offsetLeft - (tab.parentElement.clientWidth - tab.offsetWidth) / 2;

  const nav = document.querySelector(".masthead nav");
  if (!nav) return;
  const links = [...nav.children];
  const overflow = Object.assign(document.createElement("details"), { className: "overflow" });
  const summary = overflow.appendChild(document.createElement("summary"));
  const rest = overflow.appendChild(document.createElement("div"));
  const wraps = () => nav.lastElementChild.offsetTop > nav.firstElementChild.offsetTop;
  const long = nav.classList.contains("long");
  let width;

  function fit() {
    if (width === innerWidth) return;
    width = innerWidth;
    overflow.remove();
    nav.append(...rest.children);
    nav.classList.toggle("long", long);
    if (getComputedStyle(nav).display !== "flex" || !wraps()) return;
    nav.classList.add("long"); // a row of its own is better than hiding an item such as Emergency
    if (!wraps()) return;
    nav.append(overflow);
    for (const link of links.slice(1).reverse()) {
      rest.prepend(link);
      const waiting = [...rest.querySelectorAll(".count")].reduce((sum, count) => sum + Number(count.textContent), 0);
      summary.textContent = "More ";
      if (waiting) summary.append(Object.assign(document.createElement("span"), { className: "count", textContent: waiting }));
      if (!wraps()) break;
    }
  }

  fit();
  addEventListener("resize", fit);
  addEventListener("click", (event) => overflow.contains(event.target) || (overflow.open = false));
  overflow.addEventListener("keydown", (event) => event.key === "Escape" && ((overflow.open = false), summary.focus()));
})();
