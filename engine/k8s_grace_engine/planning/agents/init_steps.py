"""The init containers: one that installs the agents, and one that looks at each app's image."""

from zlib import crc32

from ...base.fields import Object, dig, dig_list, dig_text
from ...hooks.agent import MOUNT, PROGRAM
from ...model.runtimes import INIT_CONTAINER, INSPECTOR, PRELOAD, VOLUME

VOLUME_MOUNT = {"name": VOLUME, "mountPath": MOUNT}
DIRECTORY = "K8S_GRACE_AGENT_DIR"

_NOBODY = 65532
_LONGEST_NAME = 63
# What the inspector needs of the app's `env`, to find a runtime and its flags.
_TELLING = ("PATH", "JAVA_HOME", "LD_LIBRARY_PATH", "NODE_OPTIONS")
_TELLING_JAVA = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")


def state_directory(container: str) -> str:
    return f"{MOUNT}/state/{container}"


def installer(spec: Object, app: Object, image: str, warms_up: bool) -> Object:
    context = _security(app) | {"runAsNonRoot": True}
    if context.get("runAsUser", dig(spec, "securityContext", "runAsUser")) == 0:
        context["runAsUser"] = _NOBODY  # or runAsNonRoot would refuse to start it
    return {
        "name": INIT_CONTAINER,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["/agents/hook", "install", MOUNT, *["--warm-up"] * warms_up],
        "resources": _resources(app),
        "securityContext": context,
        "volumeMounts": [VOLUME_MOUNT],
    }


def inspector(app: Object, runtime: str) -> Object:
    """It has the app's image and `envFrom`, and so sees the LD_PRELOAD that ours replaces."""
    name = dig_text(app, "name")
    variables = {DIRECTORY: state_directory(name)}
    for entry in dig_list(app, "env"):
        if (variable := dig_text(entry, "name")) == PRELOAD:
            variables[PRELOAD] = ""  # the Pod's own is kept in the app's variable
        elif variable in (*_TELLING, *_TELLING_JAVA) and dig_text(entry, "value"):
            variables[variable] = entry["value"]
    command = [*dig_list(app, "command"), *dig_list(app, "args")]
    return {
        "name": _inspector_name(name),
        **{key: app[key] for key in ("image", "imagePullPolicy", "envFrom") if app.get(key)},
        "command": [PROGRAM, "inspect", f"--runtime={runtime}", "--", *command],
        "env": [{"name": variable, "value": value} for variable, value in variables.items()],
        "resources": _resources(app),
        "securityContext": _security(app),
        "volumeMounts": [VOLUME_MOUNT],
    }


def _inspector_name(container: str) -> str:
    name = INSPECTOR + container
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 8]}{crc32(container.encode()):08x}"


def _resources(app: Object) -> Object:
    """An init container runs alone. So with all of one app's resources it changes neither what the
    Pod takes from a node or a quota nor its QoS class, and passes any LimitRange that the app does.
    """
    bounds = "requests", "limits"
    return {bound: amounts for bound in bounds if (amounts := dig(app, "resources", bound))}


def _security(app: Object) -> Object:
    """The restricted profile, with the app's user and profiles: policies and volumes know those."""
    context: Object = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": True,
    }
    for (
        key
    ) in "runAsUser runAsGroup runAsNonRoot seccompProfile appArmorProfile seLinuxOptions".split():
        if (value := dig(app, "securityContext", key)) is not None:
            context[key] = value
    return context
