// A JupyterLab extension that needs no build: it uses only what the application object hands it.
(() => {
  // Only these exact lines run by themselves, never anything that a person wrote.
  const SET_UP = /^%reload_ext daglings\.notebook(\n%(home|quiz [a-z0-9-]+))?$/;
  const EXERCISE = /^%%exercise +([a-z0-9-]+)/m;
  const WIDGET = "application/vnd.jupyter.widget-view+json";
  const NARROW_PX = 900;
  const SETTLING_MS = 1500;
  const tabNames = new WeakMap();
  const source = (cell) => cell.model.sharedModel.getSource();
  const codeCells = (panel) => panel.content.widgets.filter((cell) => cell.model.type === "code");
  const isSetUp = (cell) => cell.model.type === "code" && SET_UP.test(source(cell).trim());
  const execute = (panel, cell) => cell.constructor.execute(cell, panel.sessionContext, { daglingsTab: tabNames.get(panel) });

  async function runSetUp(panel, wanted = () => true) {
    for (const cell of codeCells(panel).filter((cell) => isSetUp(cell) && wanted(cell))) {
      cell.addClass("dg-set-up");
      await execute(panel, cell);
    }
  }

  // Buttons that belong to an earlier kernel would do nothing, or show up as errors.
  async function renewButtons(panel) {
    const { kernel } = panel.sessionContext.session;
    const { comms } = (await kernel.requestCommInfo({})).content;
    for (const cell of codeCells(panel).filter((cell) => !isSetUp(cell))) {
      const all = cell.model.outputs.toJSON();
      const dead = all.findIndex((output) => output.data?.[WIDGET] && !(output.data[WIDGET].model_id in comms));
      if (dead < 0) continue;
      const fresh = [];
      const id = source(cell).match(EXERCISE)?.[1];
      if (id) {
        const code = `__import__("importlib").import_module("daglings.notebook.magics").buttons("${id}")`;
        const future = kernel.requestExecute({ code, store_history: false, stop_on_error: false });
        future.onIOPub = ({ header, content }) =>
          header.msg_type === "display_data" && fresh.push({ output_type: "display_data", data: content.data, metadata: {} });
        await future.done;
      }
      const isUnchanged = JSON.stringify(all) === JSON.stringify(cell.model.outputs.toJSON());
      if (isUnchanged) cell.model.outputs.fromJSON(all.toSpliced(dead, 1, ...fresh));
    }
  }

  // After a run, JupyterLab shows the next cell, and long output pushes the result out above it.
  function keepResultsInView(panel) {
    const { node } = panel.content;
    let running, awaited, settling;

    function reveal() {
      const cell = running && codeCells(panel).find((cell) => cell.model.id === running);
      const view = node.querySelector(".jp-WindowedPanel-outer");
      const results = [...(cell?.node.querySelectorAll(".dg-result, [data-mime-type$='stderr']") ?? [])];
      if (!results.length) return;
      const { top, bottom } = view.getBoundingClientRect();
      const above = top + 8 - results[0].getBoundingClientRect().top;
      const below = results.at(-1).getBoundingClientRect().bottom + 8 - bottom;
      const distance = Math.min(Math.max(below, 0), -above);
      if (Math.abs(distance) >= 2) view.scrollTop += distance;
    }

    function follow(_, { direction, msg }) {
      if (direction === "send" && msg.header.msg_type === "execute_request" && msg.metadata.cellId) {
        if (codeCells(panel).some((cell) => cell.model.id === msg.metadata.cellId && isSetUp(cell))) return;
        clearTimeout(settling);
        running = msg.metadata.cellId;
        awaited = msg.header.msg_id;
      } else if (msg.header.msg_type === "execute_reply" && msg.parent_header.msg_id === awaited) {
        settling = setTimeout(() => (running = null), SETTLING_MS);
      }
    }

    panel.sessionContext.session.anyMessage.connect(follow);
    panel.sessionContext.sessionChanged.connect((_, { newValue }) => newValue?.anyMessage.connect(follow));
    new MutationObserver(reveal).observe(node, { childList: true, subtree: true });
    node.addEventListener("scroll", reveal, true);
    // Whoever scrolls, clicks or types has chosen what to look at.
    for (const name of ["wheel", "touchmove", "pointerdown", "keydown"]) {
      const stop = ({ key }) => ["Shift", "Control", "Meta", "Alt", "Enter"].includes(key) || (running = null);
      node.addEventListener(name, stop, { capture: true, passive: true });
    }
  }

  // Saves after each run, but never for what the set-up cell drew: another tab would take that for a change.
  function saveWork(panel, contents) {
    const { context } = panel;
    const work = () =>
      JSON.stringify(
        panel.content.widgets
          .filter((cell) => !isSetUp(cell))
          .map((cell) => [source(cell), cell.model.executionCount, cell.model.outputs?.toJSON().map((each) => each.data?.["text/html"] ?? each.text)]),
      );
    let saved = work(), queue = Promise.resolve(), timer;
    // A save that overtakes another finds the file changed, and asks what to do.
    const save = context.save.bind(context);
    context.save = () => {
      const saving = queue.then(async () => {
        const state = work();
        await save();
        saved = state;
      });
      queue = saving.catch(() => {});
      return saving;
    };

    async function saveIfChanged() {
      await queue;
      if (panel.isDisposed) return;
      if (work() === saved) return void (context.model.dirty = false);
      const { hash } = await contents.get(context.path, { content: false, hash: true });
      // A real conflict is left to JupyterLab's own next save, so that its dialog does not cover a result.
      if (!context.contentsModel.hash || hash === context.contentsModel.hash) await context.save();
    }

    return () => {
      clearTimeout(timer);
      timer = setTimeout(saveIfChanged, 300);
    };
  }

  // A panel's buttons can replace the text of cells, and run their own.
  function servePanels(panel) {
    let read = [];
    panel.node.addEventListener("dg-read-cells", ({ detail }) => detail.push(...(read = codeCells(panel).map(source))));
    panel.node.addEventListener("dg-rerun", (event) => {
      const cells = codeCells(panel);
      if (JSON.stringify(cells.map(source)) !== JSON.stringify(read)) return; // They were edited meanwhile.
      event.preventDefault();
      cells.forEach((cell, index) => {
        if (event.detail[index] === read[index]) return;
        cell.model.sharedModel.setSource(event.detail[index]);
        if (!cell.node.contains(event.target)) cell.model.clearExecution();
      });
      execute(panel, cells.find((cell) => cell.node.contains(event.target)));
    });
  }

  async function show(app, panel) {
    if (!panel?.content?.widgets || !panel.sessionContext) return;
    await Promise.all([panel.context.ready, panel.sessionContext.ready]);
    if (!panel.sessionContext.session?.kernel) return;
    if (tabNames.has(panel)) return runSetUp(panel, (cell) => source(cell).trim().endsWith("%home"));
    tabNames.set(panel, Math.random().toString(36));
    keepResultsInView(panel);
    servePanels(panel);
    if (!codeCells(panel).some(isSetUp)) return;
    const saveSoon = saveWork(panel, app.serviceManager.contents);
    const setUp = () => Promise.all([runSetUp(panel), renewButtons(panel)]).finally(saveSoon);
    let isNewKernel;
    panel.sessionContext.kernelChanged.connect(() => (isNewKernel = true));
    panel.sessionContext.statusChanged.connect((_, status) => {
      if (status.endsWith("restarting")) isNewKernel = true;
      if (status !== "idle") return;
      if (isNewKernel) setUp();
      isNewKernel = false;
      saveSoon();
    });
    await setUp();
  }

  const plugin = {
    id: "daglings:notebooks",
    autoStart: true,
    activate(app) {
      const style = document.head.appendChild(document.createElement("style"));
      style.textContent = `
        .dg-set-up .jp-Cell-inputWrapper { display: none; }
        .dg-set-up .jp-OutputPrompt { visibility: hidden; }
        .jp-WindowedPanel-outer { overflow-anchor: none; }`;
      const narrow = matchMedia(`(width < ${NARROW_PX}px)`);
      narrow.addEventListener("change", () => narrow.matches && app.shell.collapseLeft());
      app.shell.currentChanged.connect((_, { newValue }) => show(app, newValue));
      app.restored.then(() => {
        if (narrow.matches) app.shell.collapseLeft();
        show(app, app.shell.currentWidget);
      });
    },
  };

  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB.daglings = { init() {}, get: async () => () => ({ __esModule: true, default: plugin }) };
})();
