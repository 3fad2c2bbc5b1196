// Follow the system's colour scheme, send button events, and copy the command.
const darkScheme = matchMedia("(prefers-color-scheme: dark)");

function applyColorScheme() {
  document.documentElement.dataset.bsTheme = darkScheme.matches ? "dark" : "light";
}

async function copyCommand(button) {
  await navigator.clipboard.writeText(document.getElementById("command").textContent);
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

function sendButtonEvent(button) {
  // Safari does not move the focus to a clicked button, and a text field is sent only on blur.
  button.focus();
  Shiny.setInputValue(button.dataset.event, button.value, { priority: "event" });
  if (button.dataset.event === "analyse") document.querySelector("main").scrollIntoView();
}

applyColorScheme();
darkScheme.addEventListener("change", applyColorScheme);

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.id === "copy") copyCommand(button);
  else if (button?.dataset.event) sendButtonEvent(button);
});

// A file dropped anywhere on the page is uploaded, instead of replacing the page.
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  const isHandledByShiny = event.target.closest(".input-group");
  if (isHandledByShiny || !event.dataTransfer.files.length) return;
  event.preventDefault();
  const input = document.getElementById("upload");
  const transfer = new DataTransfer();
  transfer.items.add(event.dataTransfer.files[0]);
  input.files = transfer.files;
  input.dispatchEvent(new Event("change", { bubbles: true }));
});

document.addEventListener("DOMContentLoaded", () => {
  $(document).on("shiny:disconnected", () => (document.getElementById("stopped").hidden = false));
  // On a phone, a question about the file would otherwise appear below the form, out of sight.
  const problem = document.getElementById("problem");
  const revealProblem = () => problem.firstElementChild?.scrollIntoView({ block: "nearest" });
  new MutationObserver(revealProblem).observe(problem, { childList: true });
});
