// The content security policy forbids eval and inline styles, and no page may be kept in the browser's storage.
Object.assign(htmx.config, { allowEval: false, allowScriptTags: false, includeIndicatorStyles: false, historyEnabled: false });

// Enter presses a form's first submit button, which must not be a picker's.
htmx.onLoad(() => {
  for (const button of document.querySelectorAll(".picker-search button")) button.remove();
  for (const button of document.querySelectorAll(".picker button")) button.type = "button";
});

for (const picker of document.querySelectorAll(".picker")) {
  const box = picker.querySelector("[type=search]");
  const chosen = () => picker.querySelector(":checked")?.value;
  const fail = () => {
    picker.querySelector("[role=status]").textContent = "The search failed. Try again, or reload the page.";
  };
  let sent, sentText, listedText, wantsList;
  // As in any group of radio buttons, the arrow chooses what it moves to.
  const enterList = () => {
    const first = picker.querySelector("[type=radio]");
    wantsList = false;
    if (!first) return;
    first.checked = true;
    first.focus();
  };

  box.addEventListener("keydown", (event) => {
    wantsList = !event.isComposing && event.key === "ArrowDown";
    if (event.isComposing || !["Enter", "ArrowDown"].includes(event.key)) return;
    event.preventDefault();
    if (wantsList && listedText === box.value) enterList();
    else htmx.trigger(box, "enter");
  });
  picker.addEventListener("htmx:beforeRequest", () => ([sent, sentText] = [chosen(), box.value]));
  picker.addEventListener("htmx:afterSwap", () => {
    listedText = sentText;
    if (wantsList && listedText === box.value && document.activeElement === box) enterList();
  });
  picker.addEventListener("htmx:sendError", fail);
  picker.addEventListener("htmx:beforeSwap", ({ detail }) => {
    // An error page, or the sign-in page after a session has ended, has no list.
    const hasList = detail.serverResponse.includes(`id="${detail.target.id}"`);
    if (!hasList) fail();
    // An answer must not undo a choice that was made while it was on its way.
    detail.shouldSwap = hasList && chosen() === sent;
  });
}
