// On a phone a figure's labels are tiny. A tap shows it at its full size, to be moved with a finger.
function letFiguresEnlarge() {
  const viewer = Object.assign(document.createElement("dialog"), { className: "enlarged" });
  const close = Object.assign(document.createElement("button"), { textContent: "Close" });
  viewer.addEventListener("click", () => viewer.close());
  document.body.append(viewer);

  for (const image of document.querySelectorAll(".bd-article :is(.cell_output, figure) img")) {
    if (image.closest("a")) continue;
    const link = Object.assign(document.createElement("a"), { href: image.src, title: "Enlarge" });
    link.className = "enlarge";
    image.replaceWith(link);
    link.append(image);
    link.addEventListener("click", (event) => {
      if (event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      viewer.replaceChildren(close, Object.assign(new Image(), { src: image.src, alt: image.alt }));
      viewer.showModal();
    });
  }
}

// A formula that is cut off can read as another formula, so it says that it goes on.
function markWideEquations() {
  const observer = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      const wide = target.scrollWidth > target.clientWidth + 1;
      target.closest("div.math").classList.toggle("scrolls", wide);
    }
  });
  document.querySelectorAll("div.math mjx-container").forEach((math) => observer.observe(math));
}

// On a phone the sidebars are drawers, which would stay over the section that was chosen.
function closeDrawersOnChoice() {
  for (const drawer of document.querySelectorAll("dialog[id$='-sidebar-modal']")) {
    drawer.addEventListener("click", (event) => event.target.closest("a") && drawer.close());
  }
}

function showThisPageInTheSidebar() {
  const link = document.querySelector(".bd-sidebar-primary a.current");
  if (!link) return;
  const sidebar = link.closest(".bd-sidebar-primary");
  const [outer, inner] = [sidebar.getBoundingClientRect(), link.getBoundingClientRect()];
  sidebar.scrollTop += inner.top - outer.top - outer.height / 2;
}

// The search quotes from each page that it finds, and must not quote a solution.
function keepSolutionsOutOfSearchResults() {
  if (typeof Search === "undefined") return;
  const toText = Search.htmlToText;
  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    page.querySelectorAll(".tag_solution, .exercise-solution").forEach((one) => one.remove());
    return toText(page.documentElement.outerHTML, anchor);
  };
}

document.addEventListener("DOMContentLoaded", () => {
  letFiguresEnlarge();
  closeDrawersOnChoice();
  showThisPageInTheSidebar();
  // On a phone the theme moves the sidebar into its drawer at the tap.
  for (const button of document.querySelectorAll(".primary-toggle")) {
    button.addEventListener("click", () => requestAnimationFrame(showThisPageInTheSidebar));
  }
  keepSolutionsOutOfSearchResults();
});
window.addEventListener("load", () => window.MathJax?.startup?.promise.then(markWideEquations));
