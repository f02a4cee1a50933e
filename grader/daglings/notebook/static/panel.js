// Shows a panel's parts, sends each click to the kernel, and keeps a quiz's choices until the kernel has them.
const PATIENCE_MS = 3000;
const NO_ANSWER = "The kernel has not answered yet. If it has stopped or was restarted, run the cell again.";
const letters = (form) => new FormData(form).getAll("letter").join(",");

// A choice that is not in the answers file yet outlives a redraw and a reload.
const drafts = {
  get: (form) => JSON.parse(sessionStorage.getItem(form.dataset.draft)),
  set(form, isSent) {
    const own = [form.dataset.saved, letters(form), ...(drafts.get(form)?.own ?? [])];
    sessionStorage.setItem(form.dataset.draft, JSON.stringify({ letters: letters(form), isSent, own: [...new Set(own)] }));
  },
  drop: (form) => sessionStorage.removeItem(form.dataset.draft),
};

export default {
  render({ model, el }) {
    el.classList.add("dg");
    const holders = model.get("parts").map(() => el.appendChild(document.createElement("div")));
    const notices = holders.map((holder) => {
      const notice = Object.assign(document.createElement("p"), { className: "dg-notice", role: "alert", hidden: true });
      holder.after(notice);
      return notice;
    });
    const drawn = [];
    const unanswered = [];
    const indexOf = (form) => holders.findIndex((holder) => holder.contains(form));
    const tell = (index, text) => Object.assign(notices[index], { textContent: text ?? "", hidden: !text });
    // Our JupyterLab extension listens. Elsewhere nobody does, and this returns false.
    const askLab = (name, detail) => !el.dispatchEvent(new CustomEvent(name, { detail, bubbles: true, cancelable: true }));

    function showChoice(form) {
      // An answer that this tab did not give is newer than its draft.
      if (!drafts.get(form)?.own.includes(form.dataset.saved)) drafts.drop(form);
      const draft = drafts.get(form);
      for (const input of draft ? form.querySelectorAll("input") : []) {
        input.checked = draft.letters.split(",").includes(input.value);
      }
      const isSaved = letters(form) === form.dataset.saved;
      form.querySelector(".dg-reply")?.toggleAttribute("hidden", !isSaved);
      form.querySelector(".dg-saving").hidden = isSaved || !draft?.isSent;
    }

    function draw(parts) {
      parts.forEach((html, index) => {
        const holder = holders[index];
        if (html !== drawn[index]) {
          const focused = holder.contains(document.activeElement) ? document.activeElement.value : null;
          holder.innerHTML = drawn[index] = html;
          if (focused !== null) {
            const controls = [...holder.querySelectorAll("input, button")];
            (controls.find((control) => control.value === focused) ?? holder.querySelector("button"))?.focus();
          }
        }
        holder.querySelectorAll("form[data-draft]").forEach(showChoice);
      });
    }

    function send(form, action) {
      const index = indexOf(form);
      const click = { id: Math.random().toString(36), action, number: Number(form.dataset.number ?? 0), cells: [] };
      askLab("dg-read-cells", click.cells);
      if (action === "answer") {
        drafts.set(form, true);
        showChoice(form);
      }
      tell(index, "");
      clearTimeout(unanswered[index]?.timer);
      unanswered[index] = { id: click.id, timer: setTimeout(tell, PATIENCE_MS, index, NO_ANSWER) };
      model.send({ ...click, letters: new FormData(form).getAll("letter") });
    }

    model.on("msg:custom", ({ id, problem, parts, rerun }) => {
      const index = unanswered.findIndex((click) => click?.id === id);
      if (index < 0) return;
      clearTimeout(unanswered[index].timer);
      tell(index, problem);
      if (problem) return holders[index].querySelector(".dg-saving")?.setAttribute("hidden", "");
      draw(parts);
      const form = holders[index].querySelector("form[data-draft]");
      if (form && letters(form) === form.dataset.saved) drafts.drop(form);
      if (!form) holders[index].scrollIntoView({ block: "nearest" });
      if (rerun && !askLab("dg-rerun", rerun.cells)) tell(index, rerun.by_hand);
    });
    model.on("change:parts", () => draw(model.get("parts")));
    el.addEventListener("submit", (event) => {
      event.preventDefault();
      send(event.target, event.submitter.value);
    });
    el.addEventListener("change", ({ target: { form } }) => {
      if ("savesAtOnce" in form.dataset) return send(form, "answer");
      drafts.set(form, false);
      showChoice(form);
    });
    // The notebook would take arrows, Enter and letters for its own shortcuts.
    el.dataset.lmSuppressShortcuts = "true";
    el.addEventListener("keydown", (event) => event.stopPropagation());
    draw(model.get("parts"));
    for (const form of el.querySelectorAll("form[data-draft]")) {
      if (drafts.get(form)?.isSent) send(form, "answer");
    }
  },
};
