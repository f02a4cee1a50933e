"""Starts JupyterLab with settings of its own, so that the user's cannot open it to the network."""

import fcntl
import json
import os
import shlex
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

from daglings.documents import write_whole
from daglings.errors import DaglingsError
from daglings.workspace.environment import HOST, environment, forwarded_host, free_port, own_airflow
from daglings.workspace.folder import HOME_PAGE, Workspace

START_SECONDS = 20
OVERRULED = ("JUPYTER_TOKEN", "JUPYTER_CONFIG", "JUPYTER_NO_CONFIG", "JUPYTERLAB")
FIRST_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "apputils-extension/themes": {"adaptive-theme": True},
    # A learner's place on the page must not jump as outputs change size.
    "notebook-extension/tracker": {"windowingMode": "none", "codeCellConfig": {"lineNumbers": True}},
}
KERNEL_SETTINGS = {"IPKernelApp": {"extensions": ["daglings.notebook"]}}


def require_lab() -> None:
    if not (find_spec("jupyterlab") and find_spec("anywidget")):
        raise DaglingsError("This installation only grades. In a clone of daglings, run: pip install '.[lab]'")


def running_lab(workspace: Workspace) -> str | None:
    """The address of the lab that is open on this workspace. If none is, this process may become it."""
    folder = workspace.private / "jupyter"
    folder.mkdir(parents=True, exist_ok=True)
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
    else:
        os.set_inheritable(lock, True)  # JupyterLab holds it for life.
        return None
    from jupyter_server.serverapp import list_running_servers

    for _ in range(START_SECONDS):
        for server in list_running_servers():
            if Path(server["root_dir"]).resolve() == workspace.root.resolve():
                return f"http://{HOST}:{server['port']}/lab/tree/{HOME_PAGE}?token={server['token']}"
        time.sleep(1)
    raise DaglingsError("JupyterLab is already open on this workspace. Its address is in the terminal that started it.")


def become_lab(workspace: Workspace, port: int, browser: bool) -> NoReturn:
    folder, port = workspace.private / "jupyter", free_port(port)
    for name, values in FIRST_SETTINGS.items():
        path = folder / "lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        if not path.exists():
            write_whole(path, json.dumps(values).encode())
    write_whole(folder / "bashrc", _bashrc(workspace).encode())
    write_whole(folder / "jupyter_server_config.json", json.dumps(_config(workspace, folder, port)).encode())
    # The magics then work in any notebook, and before its first cell has run.
    write_whole(folder / "ipython/profile_default/ipython_kernel_config.json", json.dumps(KERNEL_SETTINGS).encode())
    variables = {name: value for name, value in environment(workspace).items() if not name.startswith(OVERRULED)}
    variables |= {
        "JUPYTER_CONFIG_DIR": str(folder),
        "IPYTHONDIR": str(folder / "ipython"),
        "JUPYTER_PREFER_ENV_PATH": "1",
    }
    os.chdir(workspace.root)
    options = [f"--ip={HOST}", f"--port={port}", f"--ServerApp.open_browser={browser}"]
    os.execve(sys.executable, [sys.executable, "-P", "-m", "jupyterlab", *options], variables)


def _config(workspace: Workspace, folder: Path, port: int) -> dict[str, Any]:
    server: dict[str, Any] = {
        "root_dir": str(workspace.root),
        "allow_root": True,
        "log_level": "ERROR",
        "answer_yes": True,
        "terminado_settings": {"shell_command": ["bash", "--rcfile", str(folder / "bashrc")]},
    }
    if host := forwarded_host(port):
        server |= {"local_hostnames": ["localhost", host], "allow_origin": f"https://{host}"}
    lab = {
        "default_url": f"/lab/tree/{HOME_PAGE}",
        "extra_labextensions_path": [str(Path(__file__).with_name("labextensions"))],
        "extension_manager": "readonly",
        "news_url": None,
    }
    return {"ServerApp": server, "LabApp": lab}


def _bashrc(workspace: Workspace) -> str:
    """The user's own start-up file may export a production Airflow's settings again."""
    exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in own_airflow(workspace).items())
    return (
        "[ -f ~/.bashrc ] && . ~/.bashrc\n"
        'unset "${!AIRFLOW@}" "${!_AIRFLOW@}"\n'
        f'export {exports} PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"\n'
    )
