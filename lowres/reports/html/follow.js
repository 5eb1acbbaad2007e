// Reloads the page and returns to the reader's place: the part that was in view, since those above it may have grown.
const sections = [...document.querySelectorAll("header, section")];
const partsOf = (section) => [...section.querySelectorAll(".wide, picture img, table.passage, p.caption")];
const named = sections.flatMap((section) => [
  [section.id, section],
  ...partsOf(section).map((part) => {
    const alike = partsOf(section).filter((other) => other.tagName === part.tagName);
    return [`${section.id} ${part.tagName} ${alike.indexOf(part)}`, part];
  }),
]);

function reload() {
  if (document.hidden || !getSelection().isCollapsed) return;
  const offset = ([, part]) => part.getBoundingClientRect().top;
  const [nearest] = [...named].sort((one, other) => Math.abs(offset(one)) - Math.abs(offset(other)));
  const inner = named.map(([name, part]) => [name, part.scrollLeft, part.scrollTop]);
  history.scrollRestoration = "manual";
  history.replaceState({ name: nearest[0], offset: offset(nearest), inner }, "");
  location.reload();
}

addEventListener("load", () => {
  const place = history.state, parts = new Map(named);
  if (place && parts.has(place.name)) {
    scrollBy(0, parts.get(place.name).getBoundingClientRect().top - place.offset);
    for (const [name, left, top] of place.inner) parts.get(name)?.scrollTo(left, top);
  }
  history.replaceState(null, "");
  history.scrollRestoration = "auto";
  if (document.body.dataset.reload) setInterval(reload, 1000 * document.body.dataset.reload);
});
