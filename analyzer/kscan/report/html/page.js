const form = document.querySelector("form");
const groups = [...document.querySelectorAll(".group")].map((element) => [element, JSON.parse(element.dataset.facets)]);

function filter() {
  const { harm, confidence, rule, path } = form.elements;
  const wanted = [harm.value, confidence.value, rule.value];
  const part = path.value.trim().toLowerCase();
  const matches = (facets) => wanted.every((value, i) => !value || value === facets[i]) && facets[3].includes(part);
  for (const [element, members] of groups) element.hidden = !members.some(matches);
  form.querySelector("output").value = `${groups.filter(([element]) => !element.hidden).length} of ${groups.length}`;
}

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target) return;
  if (target.hidden) {
    form.reset();
    filter();
  }
  target.open = true;
  target.scrollIntoView();
  target.querySelector("summary").focus();
}

if (form) {
  form.hidden = false;
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== form.elements.path) {
      event.preventDefault();
      form.elements.path.focus();
    }
  });
  document.addEventListener("click", (event) => {
    if (!event.target.hash) return;
    event.preventDefault();
    history.replaceState(null, "", event.target.hash);
    reveal(event.target.hash);
  });
  filter();
  reveal(location.hash);
}
