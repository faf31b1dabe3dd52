// What HTML and HTMX cannot say. Each behaviour is switched on by a `data-` attribute.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const on = (name, handler) => document.addEventListener(name, handler);

// The server shows times in this zone. A page drawn in another is drawn again, once.
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const zoneCookie = `evals_zone=${encodeURIComponent(zone)}`;
if (!document.cookie.split("; ").includes(zoneCookie)) {
  document.cookie = `${zoneCookie}; path=/; max-age=31536000; samesite=lax`;
  const drawnIn = document.body.dataset.zone;
  if (drawnIn && drawnIn !== zone && document.cookie.includes(zoneCookie)) location.reload();
}

function toast(message) {
  const box = document.getElementById("toast");
  box.textContent = message;
  box.hidden = !message;
}

on("htmx:responseError", ({ detail: { xhr } }) => {
  const isPlain = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
  toast(isPlain ? xhr.responseText : `The request failed (${xhr.status}). Try again.`);
});
on("htmx:sendError", () => toast("The server cannot be reached. What you typed is still here."));
on("htmx:afterRequest", ({ detail }) => detail.successful && toast(""));

// A page that polls is waiting on a worker, and says so if none is alive.
on("htmx:configRequest", ({ detail }) => {
  if (detail.elt.matches("[hx-trigger^=every]")) detail.headers["X-Polling"] = "1";
});
on("htmx:beforeOnLoad", ({ detail: { xhr } }) => {
  const news = xhr.getResponseHeader("X-Has-Worker");
  if (news) document.getElementById("no-worker").hidden = news === "1";
});

// Read at each request, since signing in again in another tab changes the token.
on("htmx:configRequest", ({ detail }) => {
  const token = document.cookie.match(/(?:^|; )evals_csrf=(\w+)/)?.[1];
  if (!token || detail.verb === "get") return;
  detail.headers["X-CSRFToken"] = token;
  delete detail.parameters.csrfmiddlewaretoken;
});

// A poll must not move what the reader has scrolled.
let scrolled = [];
on("htmx:beforeSwap", () => {
  scrolled = all(".scroll[id]").map((box) => [box.id, box.scrollLeft, box.scrollTop]);
});
on("htmx:afterSwap", () => {
  for (const [id, left, top] of scrolled) document.getElementById(id)?.scrollTo(left, top);
});

// data-when="kind=a,b match=c" shows a field only while other fields have those values.
function showRelevantFields(root) {
  for (const input of all("[data-when]", root)) {
    const holds = input.dataset.when.split(" ").every((condition) => {
      const [name, values] = condition.split("=");
      return values.split(",").includes(input.closest("form").elements[name].value);
    });
    input.closest(".field").hidden = !holds;
  }
}

on("change", ({ target }) => {
  if (target.form) showRelevantFields(target.form);
  if (target.closest("[data-submit-on-change]")) target.form.requestSubmit();
});

// data-tick-all="name" ticks every box of that name, and data-ticked="name" says how many are.
on("change", ({ target }) => {
  const boxes = (name) => all("input[type=checkbox]").filter((box) => box.name === name);
  if (target.dataset.tickAll) for (const box of boxes(target.dataset.tickAll)) box.checked = target.checked;
  for (const note of all("[data-ticked]")) {
    const count = boxes(note.dataset.ticked).filter((box) => box.checked).length;
    note.dataset.none ??= note.textContent;
    note.textContent = count ? `${count} ticked:` : note.dataset.none;
  }
});

// In a data-pick-row table, a click anywhere in a row marks it and follows its link.
on("click", ({ target }) => {
  const row = target.closest("[data-pick-row] > tr");
  if (!row) return;
  for (const other of all("[aria-current]", row.parentElement)) other.removeAttribute("aria-current");
  row.setAttribute("aria-current", "true");
  if (!target.closest("a")) row.querySelector("a")?.click();
});

on("submit", (event) => {
  const form = event.target;
  const question = event.submitter?.dataset.confirm ?? form.dataset.confirm;
  if (event.defaultPrevented || form.method !== "post") return;
  // A double click would start two paid runs.
  const isRepeat = event.timeStamp - (form.submittedAt ?? -Infinity) < 2000;
  if (isRepeat || (question && !confirm(question))) event.preventDefault();
  else form.submittedAt = event.timeStamp;
});

on("click", async ({ target }) => {
  for (const menu of all("details.menu[open]")) if (!menu.contains(target)) menu.open = false;
  if (target.matches("[data-dismiss]")) target.closest(target.dataset.dismiss).remove();
  if (target.matches("[data-copy]")) {
    getSelection().selectAllChildren(target.previousElementSibling);
    await navigator.clipboard?.writeText(target.previousElementSibling.textContent);
    target.textContent = navigator.clipboard ? "Copied" : "Selected";
  }
});

// data-key="j" clicks or focuses an element when that key is pressed outside a text field.
on("keydown", (event) => {
  if (event.key === "Escape") all("details.menu[open]").forEach((menu) => (menu.open = false));
  const isTyping = event.target.matches("textarea, select, input:not([type=checkbox], [type=radio])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const element = all("[data-key]").find((each) => each.dataset.key === event.key);
  if (!element) return;
  event.preventDefault();
  element.matches("input") ? element.focus() : element.click();
});

htmx.onLoad(async () => {
  showRelevantFields(document);
  if (document.querySelector("[data-scorecard]")) (await import("./scorecard.js")).focusScorecard();
  if (document.querySelector("[data-chart]")) (await import("./charts.js")).drawCharts();
});
