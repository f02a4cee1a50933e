// A JupyterLab extension that needs no build: it uses only what the application object hands it.
(() => {
  // Only these exact lines run by themselves, never anything that a person wrote.
  const SET_UP = /^%reload_ext daglings\.notebook(\n%(home|quiz [a-z0-9-]+))?$/;
  const WIDGET = "application/vnd.jupyter.widget-view+json";
  const prepared = new WeakSet();
  const source = (cell) => cell.model.sharedModel.getSource().trim();
  const codeCells = (panel) => panel.content.widgets.filter((cell) => cell.model.type === "code");

  async function runSetUp(panel, wanted = () => true) {
    for (const cell of codeCells(panel).filter((cell) => SET_UP.test(source(cell)) && wanted(cell))) {
      cell.addClass("dg-set-up");
      await cell.constructor.execute(cell, panel.sessionContext);
    }
  }

  // Buttons that belong to an earlier kernel would show up as errors.
  async function dropDeadWidgets(panel) {
    const { comms } = (await panel.sessionContext.session.kernel.requestCommInfo({})).content;
    for (const { outputs } of codeCells(panel).map((cell) => cell.model)) {
      const all = outputs.toJSON();
      const alive = all.filter((output) => !output.data?.[WIDGET] || output.data[WIDGET].model_id in comms);
      if (alive.length < all.length) outputs.fromJSON(alive);
    }
  }

  async function show(panel) {
    if (!panel?.content?.widgets || !panel.sessionContext) return;
    await Promise.all([panel.context.ready, panel.sessionContext.ready]);
    if (!panel.sessionContext.session?.kernel || !codeCells(panel).some((cell) => SET_UP.test(source(cell)))) return;
    if (prepared.has(panel)) return runSetUp(panel, (cell) => source(cell).endsWith("%home"));
    prepared.add(panel);
    let saving, restarted;
    panel.sessionContext.statusChanged.connect((_, status) => {
      if (status.endsWith("restarting")) restarted = true;
      if (status !== "idle") return;
      if (restarted) runSetUp(panel);
      restarted = false;
      clearTimeout(saving);
      saving = setTimeout(() => panel.context.model?.dirty && panel.context.save(), 300);
    });
    await Promise.all([runSetUp(panel), dropDeadWidgets(panel)]);
  }

  const plugin = {
    id: "daglings:notebooks",
    autoStart: true,
    activate(app) {
      const style = document.head.appendChild(document.createElement("style"));
      style.textContent = ".dg-set-up .jp-Cell-inputWrapper { display: none; } .dg-set-up .jp-OutputPrompt { visibility: hidden; }";
      app.shell.currentChanged.connect((_, { newValue }) => show(newValue));
      app.restored.then(() => show(app.shell.currentWidget));
    },
  };

  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB.daglings = { init() {}, get: async () => () => ({ __esModule: true, default: plugin }) };
})();
