// Shows a panel's parts, and sends each form that is submitted to the kernel.
export default {
  render({ model, el }) {
    el.classList.add("dg");
    const problem = Object.assign(document.createElement("p"), { className: "dg-notice", role: "alert" });
    const holders = model.get("parts").map(() => el.appendChild(document.createElement("div")));
    const drawn = [];

    function draw() {
      model.get("parts").forEach((html, index) => {
        if (html === drawn[index]) return;
        const holder = holders[index];
        const focused = holder.contains(document.activeElement) ? document.activeElement.value : null;
        holder.innerHTML = drawn[index] = html;
        if (focused !== null) {
          const controls = [...holder.querySelectorAll("input, button")];
          (controls.find((control) => control.value === focused) ?? holder.querySelector("button"))?.focus();
        }
      });
    }

    function showProblem(text) {
      problem.textContent = text;
      problem.hidden = !text;
    }

    el.addEventListener("submit", (event) => {
      event.preventDefault();
      event.target.after(problem);
      showProblem(model.comm_live === false ? "That was not saved: the kernel has stopped. Run the cell again." : "");
      model.send({
        action: event.submitter.value,
        number: Number(event.target.dataset.number),
        letters: new FormData(event.target).getAll("letter"),
      });
    });
    // The notebook would take arrows, Enter and letters for its own shortcuts.
    el.dataset.lmSuppressShortcuts = "true";
    el.addEventListener("keydown", (event) => event.stopPropagation());
    model.on("change:parts", draw);
    model.on("change:problem", () => showProblem(model.get("problem")));
    draw();
  },
};
