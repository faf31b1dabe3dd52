// Fills in a form with data-scorecard from the keyboard. The question in focus takes the keys.

const form = () => document.querySelector("[data-scorecard]");
const questions = () => [...form().querySelectorAll("[data-question]")];

// Focus rests on the question, not in its text box, so that Enter still submits and "s" skips.
function move(from, step) {
  const all = questions();
  const index = Math.max(all.indexOf(from) + step, 0);
  (all[index] ?? form().querySelector("#submit")).focus();
}

function optionFor(key, question) {
  const options = question.querySelectorAll("input");
  if (question.dataset.question === "yes_no" && "yn".includes(key)) return options["yn".indexOf(key)];
  return /^\d$/.test(key) ? options[(Number(key) + 9) % 10] : null;
}

function handle({ key, target, ctrlKey, metaKey, altKey }) {
  const question = target.closest("[data-question]");
  if (key === "Enter" && (ctrlKey || metaKey || question && !target.matches("textarea"))) {
    const text = question?.querySelector("textarea[aria-required]");
    if (target === question && text && !text.value && !ctrlKey && !metaKey) text.focus();
    else form().querySelector("#submit").click();
  } else if (ctrlKey || metaKey || altKey || target.matches("select")) return false;
  else if (target.matches("textarea")) return key === "Escape" && (question.focus(), true);
  else if (key === "ArrowUp" && target.id === "submit") questions().at(-1).focus();
  else if (key === "t") (question?.querySelector("textarea") ?? form().querySelector("textarea"))?.focus();
  else if (!question) return false;
  else if (key === "ArrowDown" || key === "ArrowUp") move(question, key === "ArrowDown" ? 1 : -1);
  else {
    const option = optionFor(key.toLowerCase(), question);
    if (!option) return false;
    option.click();
    if (option.type === "radio") move(question, 1);
  }
  return true;
}

document.addEventListener("keydown", (event) => {
  if (!form() || event.isComposing) return;
  // A held Enter must not submit the next answer unseen.
  if (event.repeat && event.key === "Enter" && !event.target.matches("textarea")) event.preventDefault();
  else if (handle(event)) event.preventDefault();
});

export function focusScorecard() {
  const shown = form();
  if (shown.isStarted) return;
  shown.isStarted = true;
  (shown.querySelector("[data-refused]") ?? questions()[0]).focus({ preventScroll: true });
}
