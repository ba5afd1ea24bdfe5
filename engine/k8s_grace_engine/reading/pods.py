"""Reading a Pod spec and its containers."""

import re

from ..base.fields import (
    Fields,
    Object,
    Path,
    dig,
    dig_list,
    dig_text,
    dig_texts,
    is_placeholder,
    shape,
    whole,
)
from ..base.settings import PREFIX
from ..base.spelling import shown
from ..hooks.effect import UNKNOWN, Environment
from ..hooks.hook import Hook
from ..model.annotations import MIRROR
from ..model.platforms import is_windows, required_label
from ..model.ports import scraped_port
from ..model.variables import telling
from ..model.workload import DEFAULT_GRACE, GRACE, Container, Pod, Port
from ..servers import read_shutdown
from .agent_obstacles import agent_obstacles

# Hooks reach us from anyone who can make a Pod, so the work of reading its scripts is bounded:
# these steps for each in turn, and none for any after them.
_STEPS = (20_000, 10_000, *[1_500] * 14)

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_IN_POD = "the Pod spec, beside containers"
_IN_CONTAINER = "a container, beside its image"
_IN_LIFECYCLE = "a container's lifecycle"
OF_PODS = {GRACE: _IN_POD, "readinessProbe": _IN_CONTAINER, "preStop": _IN_LIFECYCLE}
OF_CONTROLLERS = dict.fromkeys(
    ("strategy", "updateStrategy", "replicas", "minReadySeconds"),
    "the workload's spec, beside template",
)
_SPEC = shape(
    "a Pod spec",
    f"containers initContainers {GRACE} restartPolicy readinessGates",
    "activeDeadlineSeconds affinity automountServiceAccountToken dnsConfig dnsPolicy "
    "enableServiceLinks ephemeralContainers hostAliases hostIPC hostNetwork hostPID hostname "
    "imagePullSecrets nodeName nodeSelector os preemptionPolicy priority priorityClassName "
    "runtimeClassName schedulerName securityContext serviceAccount serviceAccountName "
    "shareProcessNamespace subdomain tolerations topologySpreadConstraints volumes",
    lifecycle=_IN_CONTAINER,
    readinessProbe=_IN_CONTAINER,
    ports=_IN_CONTAINER,
    preStop=_IN_LIFECYCLE,
    **OF_CONTROLLERS,
)
_CONTAINER = shape(
    "a container",
    "name image lifecycle readinessProbe livenessProbe ports command args env",
    "envFrom imagePullPolicy resizePolicy resources restartPolicy securityContext startupProbe "
    "stdin stdinOnce terminationMessagePath terminationMessagePolicy tty volumeDevices "
    "volumeMounts workingDir",
    **{GRACE: _IN_POD, "preStop": "under lifecycle"} | OF_CONTROLLERS,
)
_LIFECYCLE = shape(
    "lifecycle",
    "preStop",
    "postStart stopSignal",
    **{GRACE: _IN_POD, "readinessProbe": _IN_CONTAINER},
    **dict.fromkeys(("exec", "sleep", "httpGet"), "under preStop"),
)
_PORT = shape("a port", "name containerPort", "protocol hostPort hostIP")
_HANDLERS = ("exec", "httpGet", "tcpSocket", "grpc")
_READINESS = shape(
    "a readiness probe",
    " ".join(_HANDLERS),
    "failureThreshold initialDelaySeconds periodSeconds successThreshold timeoutSeconds",
    **{GRACE: _IN_POD, "lifecycle": _IN_CONTAINER},
)


def our_annotations(metadata: object) -> dict[str, str]:
    annotations = metadata.get("annotations") if isinstance(metadata, dict) else None
    if not isinstance(annotations, dict):
        return {}
    ours = {k: v for k, v in annotations.items() if k.startswith(PREFIX) or k == MIRROR}
    return dig_texts(ours)


def mesh_marks(metadata: object) -> dict[str, str]:
    """A label wins over an annotation of the same name, as it does for Istio."""
    marks = {
        key: value
        for group in (dig(metadata, "annotations"), dig(metadata, "labels"))
        if isinstance(group, dict)
        for key, value in group.items()
        if "istio" in key or "linkerd.io/" in key or key.startswith("dapr.io/")
    }
    return dig_texts(marks) if marks else marks


def read_pod(fields: Fields, spec: Object, path: Path, metadata: object) -> Pod:
    fields.check_keys(spec, path, _SPEC)
    grace_is_set = spec.get(GRACE) is not None
    grace = fields.integer(spec, path, GRACE) if grace_is_set else DEFAULT_GRACE
    if grace is not None and grace < 0:
        grace = 1  # as the API server has it

    containers: list[Container] = []
    sidecars: list[Container] = []
    scripts = 0
    for key, found in ("containers", containers), ("initContainers", sidecars):
        for at, item in fields.mappings(spec, path, key):
            fields.container = dig_text(item, "name")
            if found is containers or item.get("restartPolicy") == "Always":
                steps = _STEPS[scripts] if scripts < len(_STEPS) else 0
                found.append(_container(fields, item, at, steps))
                scripts += _has_script(found[-1].hook)
            elif item.get("lifecycle") is not None and item.get("restartPolicy") is None:
                fields.dangling(
                    (*at, "lifecycle"),
                    "an init container that runs once cannot have a lifecycle: the Pod is refused",
                    "move it to the app, or make this a sidecar with restartPolicy: Always",
                )
            fields.container = None

    annotations = our_annotations(metadata)
    for key in annotations:
        value = dig(metadata, "annotations", key)
        if value is not None and not isinstance(value, str):
            fields.mistyped((*path[:-1], "metadata", "annotations", key), value, "text")
    restart = fields.text(spec, path, "restartPolicy")
    volumes = [
        kind
        for volume in dig_list(spec, "volumes")
        for kind in ("persistentVolumeClaim", "hostPath")
        if dig(volume, kind)
    ]
    is_bare = path == ("spec",) and not dig(metadata, "ownerReferences")
    return Pod(
        path,
        dig_texts(metadata, "labels"),
        annotations,
        tuple(containers),
        tuple(sidecars),
        grace,
        grace_is_set,
        restarts=restart not in ("Never", "OnFailure") and not is_placeholder(restart),
        windows=is_windows(spec),
        architecture=required_label(spec, "arch"),
        agent_obstacles=agent_obstacles(spec, metadata, is_bare),
        shares_processes=spec.get("shareProcessNamespace") is True or spec.get("hostPID") is True,
        readiness_gates=tuple(
            [dig_text(gate, "conditionType") for gate in dig_list(spec, "readinessGates")]
        ),
        has_volume_claim="persistentVolumeClaim" in volumes,
        has_host_path="hostPath" in volumes,
        scraped=scraped_port(dig_texts(metadata, "annotations")),
        mesh=mesh_marks(metadata),
        grace_source=_grace_source(metadata) if is_bare else "",
        reapplied=is_bare and _is_reapplied(metadata),
    )


def _grace_source(metadata: object) -> str:
    managers = dig_list(metadata, "managedFields")
    if f'"{GRACE}"' in dig_text(metadata, "annotations", _LAST_APPLIED) or any(
        dig(entry, "operation") == "Apply" and dig(entry, "fieldsV1", "f:spec", f"f:{GRACE}") == {}
        for entry in managers
    ):
        return "applied"
    return (
        "created" if any(dig(x, "manager") in ("kubectl-create", "helm") for x in managers) else ""
    )


def _is_reapplied(metadata: object) -> bool:
    return bool(dig_text(metadata, "annotations", _LAST_APPLIED)) or any(
        dig(entry, "operation") == "Apply" or dig(entry, "manager") == "helm"
        for entry in dig_list(metadata, "managedFields")
    )


def _has_script(hook: Hook | None) -> bool:
    return hook is not None and hook.program not in ("", "sleep")


def _container(fields: Fields, item: Object, path: Path, steps: int) -> Container:
    fields.check_keys(item, path, _CONTAINER)
    ports, udp_ports = [], []
    for at, port in fields.mappings(item, path, "ports"):
        fields.check_keys(port, at, _PORT)
        ports.append(Port(fields.text(port, at, "name"), fields.integer(port, at, "containerPort")))
        if port.get("protocol") == "UDP":
            udp_ports.append(ports[-1])
    variables = _variables(item)

    hook = None
    if item.get("lifecycle") is not None:
        hook = _hook(fields, item, path, Environment(variables, "envFrom" in item), steps)
        handler = dig(item, "lifecycle", "preStop")
        _port_of(fields, handler, (*path, "lifecycle", "preStop"), ports)

    readiness = item.get("readinessProbe")
    if readiness is not None:
        if isinstance(readiness, dict):
            _check_probe(fields, readiness, (*path, "readinessProbe"))
        else:
            fields.mistyped((*path, "readinessProbe"), readiness, "a mapping")
    probed = _port_of(fields, readiness, (*path, "readinessProbe"), ports)
    name, image = fields.text(item, path, "name"), fields.text(item, path, "image")
    command = _with_numbers(fields.texts(item, path, "command"), variables)
    args = _with_numbers(fields.texts(item, path, "args"), variables)
    env = telling(variables)
    container = Container(
        name,
        path,
        image,
        tuple(ports),
        hook,
        has_readiness_probe=bool(readiness),
        has_startup_probe=bool(item.get("startupProbe")),
        probes_are_equal=bool(readiness) and readiness == item.get("livenessProbe"),
        probed_port=probed,
        command=command,
        args=args,
        env=env,
        probe=next(filter(readiness.get, _HANDLERS), "") if isinstance(readiness, dict) else "",
        probes_metrics="/metrics"
        in (dig(readiness, "httpGet", "path"), dig(item, "livenessProbe", "httpGet", "path")),
        shutdown=read_shutdown(image, command, args, env),
        udp_ports=tuple(udp_ports),
    )
    refers = "envFrom" in item or UNKNOWN in variables.values()
    return _with_references(container, item, variables) if refers else container


def _with_references(container: Container, item: Object, variables: dict[str, str]) -> Container:
    """With what it takes from ConfigMaps and Secrets."""
    sources = {
        entry["name"]: entry["valueFrom"]
        for entry in dig_list(item, "env")
        if isinstance(entry, dict) and isinstance(entry.get("valueFrom"), dict)
        if isinstance(entry.get("name"), str)
    }
    return container._replace(
        env_from=tuple(
            (config_map, dig_text(source, "prefix"))
            for source in dig_list(item, "envFrom")
            if (config_map := dig_text(source, "configMapRef", "name"))
        ),
        env_keys=tuple(
            (variable, dig_text(reference, "name"), dig_text(reference, "key"))
            for variable, source in sources.items()
            if (reference := source.get("configMapKeyRef")) and variables[variable] == UNKNOWN
        ),
    )


def _with_numbers(words: tuple[str, ...], variables: dict[str, str]) -> tuple[str, ...]:
    """With each $(NAME) that stands for a number or a duration filled in, as the kubelet does."""

    def filled(reference: re.Match[str]) -> str:
        value = variables.get(reference[1] or "", "")
        return value if re.fullmatch(r"[0-9]{1,7}[sm]?", value) else reference[0]

    if not (words and variables):
        return words
    return tuple([re.sub(r"\$\$|\$\((\w+)\)", filled, w) if "$(" in w else w for w in words])


def _check_probe(fields: Fields, probe: Object, path: Path) -> None:
    faults = len(fields.faults)
    fields.check_keys(probe, path, _READINESS)
    if probe and len(fields.faults) == faults and not any(map(probe.get, _READINESS.read)):
        message = "this probe has no handler, so the Pod is refused"
        fields.dangling(path, message, "add httpGet, tcpSocket, grpc or exec")


def _variables(container: Object) -> dict[str, str]:
    variables = {}
    for entry in dig_list(container, "env"):
        if isinstance(entry, dict) and isinstance(name := entry.get("name"), str):
            value = UNKNOWN if "valueFrom" in entry else entry.get("value", "")
            if type(value) is int:
                value = str(value)
            known = isinstance(value, str) and not is_placeholder(value)
            variables[name] = value if known else UNKNOWN
    return variables


def _hook(
    fields: Fields, container: Object, path: Path, environment: Environment, steps: int
) -> Hook | None:
    lifecycle, at = container["lifecycle"], (*path, "lifecycle")
    if not isinstance(lifecycle, dict):
        fields.mistyped(at, lifecycle, "a mapping")
        return Hook("opaque", 0, None)
    fields.check_keys(lifecycle, at, _LIFECYCLE)
    handler = lifecycle.get("preStop")
    if handler is None:
        return None
    if not isinstance(handler, dict):
        fields.mistyped((*at, "preStop"), handler, "a mapping")
        return Hook("opaque", 0, None)
    from ..hooks.handler import read_hook  # most Pods have no hook to read

    return read_hook(fields, handler, (*at, "preStop"), environment, steps)


def _port_of(fields: Fields, handler: object, path: Path, ports: list[Port]) -> int | None:
    """The port that a probe or hook calls. A name is looked up in its own container alone."""
    if not isinstance(handler, dict):
        return None
    for kind in ("httpGet", "tcpSocket", "grpc"):
        if not isinstance(action := handler.get(kind), dict):
            continue
        if (port := action.get("port")) is None:
            fields.dangling((*path, kind), f"{kind} has no port, so the Pod is refused", "add port")
        if not isinstance(port, str):
            return whole(port)
        for declared in ports:
            if declared.name == port:
                return declared.number
        if port.isdigit():
            message = f"port {shown(port)} is in quotes, so it is taken for a name, and refused"
            fields.fault((*path, kind, "port"), message, "remove the quotes")
        elif not is_placeholder(port) and not any(is_placeholder(item.name) for item in ports):
            names = ", ".join(item.name for item in ports if item.name)[:100]
            fields.dangling(
                (*path, kind, "port"),
                f"this container has no port named {shown(port)}, so the call always fails",
                f"use a number, or one of: {names}" if names else "use a number, or name a port",
            )
    return None
