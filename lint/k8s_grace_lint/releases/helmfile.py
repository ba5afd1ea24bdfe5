"""A helmfile, read here: helmfile itself would run whatever programs the file names."""

import json
import os
import re
from collections.abc import Iterator

from k8s_grace_engine.base.fields import dig, dig_list, dig_text

from ..files import text_of, with_lf
from ..inputs.discovery import is_helmfile
from ..model.objects import Unchecked
from ..model.outline import indexes_along
from ..model.source import Source
from ..parsing.manifests import documents_in, first_value, read_file
from ..parsing.values import Document
from .patches import may_change_findings
from .release import (
    UNKNOWN,
    Inline,
    NotLocal,
    Release,
    existing,
    inline,
    is_chart,
    listed,
    matching,
    other_keys,
    within,
)

# The directives that can be filled in with no template engine. The second is often quoted in one.
_ENVIRONMENT = r"\{\{-? *\.Environment\.Name *-?\}\}"
_RELEASE = r"(?:\{\{ *`)?\{\{ *\.Release\.(Name|Namespace) *\}\}(?:` *\}\})?"
# The keys that are read here, or that say only when and how helm installs a release.
_HOW = (
    "atomic cascade cleanupOnFail createNamespace deleteTimeout deleteWait devel "
    "disableAutoDetectedKubeVersionForDiff disableOpenAPIValidation disableValidation force "
    "forceConflicts historyMax insecureSkipTLSVerify keyring kubeContext plainHttp recreatePods "
    "rollbackOnFailure serverSide skipCRDs skipDeps skipRefresh skipSchemaValidation "
    "suppressOutputLineRegex syncReleaseLabels takeOwnership timeout trackMode verify wait "
    "waitForJobs waitRetries"
)
_DEFAULTS_KEYS = f"{_HOW} diffArgs".split()
_RELEASE_KEYS = (
    f"{_HOW} chart description disableValidationOnInstall hooks inherit installed jsonPatches "
    "labels missingFileHandler name namespace needs set setString strategicMergePatches "
    "suppressDiff unitTests updateStrategy values valuesPathPrefix version"
).split()
_DEEPEST = 4  # templates that inherit from templates
_BASE_KEYS = (
    "commonLabels environments helmBinary helmDefaults hooks kubeContext kustomizeBinary "
    "lockFilePath missingFileHandler missingFileHandlerConfig repositories values"
).split()
_TOP_KEYS = [*_BASE_KEYS, *"bases defaultInherit helmfiles namespace releases templates".split()]


def helmfile(path: str) -> Iterator[Release | Unchecked]:
    """Each release, in each environment if the file refers to that."""
    text = re.sub(r"(?m)^[ \t]*#.*", "", with_lf(text_of(path)))
    text = re.sub(_RELEASE, r"__Release_\1__", text)
    environments = ["default"]
    if re.search(_ENVIRONMENT, text):
        heading = re.search(r"(?m)^environments:.*(\n[ \t].*|\n(?=\n))*", text)
        declared = (
            dig(first_value(re.sub(r"\{\{.*?\}\}", "", heading[0])), "environments")
            if heading
            else None
        )
        environments = list(declared) if isinstance(declared, dict) and declared else environments
    for environment in environments:
        for found in _releases(Source(path, environment.join(re.split(_ENVIRONMENT, text)))):
            if isinstance(found, Release) and environment != "default":
                found = found._replace(variant=f"{found.variant} for {environment}".lstrip())
            yield found


def _releases(source: Source) -> Iterator[Release | Unchecked]:
    whole = Unchecked(source.name, 1, "helmfile", "", "")
    # A directive within a line may be no obstacle: that is for the release that has it to say.
    text = re.sub(r"(?m)(?<=\S)([ \t]*)\{\{.*\}\}", _as_word, source.text)
    parts, source = list(documents_in(text)), Source(source.name, text)
    documents = [part for part in parts if isinstance(part, Document)]
    if "{{" in text or len(documents) < len(parts):
        yield whole._replace(reason=_needs(text) if "{{" in text else "it is not YAML")
        return
    state = _state(documents)
    keys = _other_keys(state, _TOP_KEYS) + ["bases"] * _bases_may_count(source.name, state)
    # A later document's releases take the place of an earlier one's.
    for document in [x for x in documents if dig_list(x.value, "releases")][-1:]:
        for number, entry in enumerate(dig_list(document.value, "releases")):
            index = document.offset + indexes_along(document.outline, ("releases", number))[-1]
            about = Unchecked(
                source.name, source.line_of(index), "release", dig_text(entry, "name"), ""
            )
            try:
                entry = _inherited(_with_defaults(entry, state), state, ())
                if entry.get("installed") is not False:
                    yield _release(about, entry, dig_text(state, "namespace"), keys)
            except NotLocal as why:
                yield why.about(about)
    for document in documents:
        if others := list(_out_of_reach(source.name, document.value)):
            yield whole._replace(reason=f"its releases in {', '.join(others)} are not read")


def _state(documents: list[Document]) -> dict[str, object]:
    """The documents of a file as one."""
    state: dict[str, object] = {}
    for part in (x.value for x in documents if isinstance(x.value, dict)):
        for key, item in part.items():
            if isinstance(before := state.get(key), dict) and isinstance(item, dict):
                item = before | item
            elif key == "bases":
                item = [*dig_list(state, key), *dig_list(part, key)]
            state[key] = item or before
    return state


def _other_keys(state: object, understood: list[str]) -> list[str]:
    defaults = other_keys(dig(state, "helmDefaults"), _DEFAULTS_KEYS, "helmDefaults.")
    return other_keys(state, understood) + defaults


def _bases_may_count(path: str, state: object) -> bool:
    """Most hold only environments and repositories."""
    for name in map(str, dig_list(state, "bases")):
        try:
            [file] = existing([within(_top(path), name)], False)
        except NotLocal:
            return True
        parts = list(documents_in(re.sub(r"\{\{.*\}\}", "", with_lf(text_of(file)))))
        if any(not isinstance(x, Document) or _other_keys(x.value, _BASE_KEYS) for x in parts):
            return True
    return False


def _as_word(directive: re.Match[str]) -> str:
    return directive[1] + ("__exec__" if _runs_a_program(directive[0]) else "__directive__")


def _runs_a_program(text: str) -> bool:
    return re.search(r"__exec__|\{\{[^}]*\b(exec|envExec)\b", text) is not None


def _needs(text: str) -> str:
    return "it needs exec" if _runs_a_program(text) else "it needs helmfile's templates"


def _out_of_reach(path: str, value: object) -> Iterator[str]:
    """The other helmfiles that it names, unless a walk knows them for such."""
    for key in "helmfiles", "bases":
        for entry in dig_list(value, key):
            name = entry if isinstance(entry, str) else dig_text(entry, "path")
            try:
                files = existing(matching(within(_top(path), name), _top(path)), False)
            except NotLocal:
                files = []
            texts = (read_file(x, named=False).source.text for x in files if not is_helmfile(x))
            if not files or any("releases:" in text for text in texts):
                yield name


def _top(path: str) -> str:
    return os.path.dirname(path) or "."


def _with_defaults(entry: object, state: object) -> dict[str, object]:
    given, own = dig(state, "defaultInherit"), dig_list(entry, "inherit")
    names = [given] if isinstance(given, str) else dig_list(state, "defaultInherit")
    named = [dig(parent, "template") for parent in own]
    defaults = [{"template": name} for name in names if name not in named]
    return (entry if isinstance(entry, dict) else {}) | {"inherit": [*defaults, *own]}


def _inherited(
    entry: dict[str, object], state: object, above: tuple[str, ...]
) -> dict[str, object]:
    """With its templates' keys under its own, and the items of their lists before its own."""
    layers = []
    for parent in dig_list(entry, "inherit"):
        template = dig(state, "templates", name := dig_text(parent, "template"))
        if not isinstance(template, dict) or name in above or len(above) > _DEEPEST:
            raise NotLocal(f"its template {name} cannot be read from this file")
        whole = _inherited(template, state, (*above, name))
        layers.append({key: x for key, x in whole.items() if key not in dig_list(parent, "except")})
    merged: dict[str, object] = {}
    for key, item in (pair for layer in (*layers, entry) for pair in layer.items()):
        if isinstance(item, list):
            merged[key] = [*dig_list(merged, key), *item]
        elif item not in (None, ""):
            merged[key] = item
    return merged


def _release(about: Unchecked, entry: dict[str, object], forced: str, keys: list[str]) -> Release:
    """`forced` is the file's own namespace, and `keys` are those of the file that are not read."""
    name, top = dig_text(entry, "name"), _top(about.file)
    namespace = forced or dig_text(entry, "namespace")

    def located(path: str) -> str:
        if "__directive__" in path:
            raise NotLocal("it needs helmfile's templates")
        path = path.replace("__Release_Name__", name).replace("__Release_Namespace__", namespace)
        return within(top, path)

    if _runs_a_program(repr(entry)):
        raise NotLocal("it needs exec")
    chart = dig_text(entry, "chart")
    if "://" in chart or not is_chart(directory := located(chart)):
        raise NotLocal(f"its chart {chart} is not in this repository")
    may_be_missing = entry.get("missingFileHandler") in ("Warn", "Info", "Debug")
    prefix = dig_text(entry, "valuesPathPrefix")
    values: list[str | Inline] = []
    for item in dig_list(entry, "values"):
        if isinstance(item, str):
            files = matching(located(prefix + item), top)
            if len(files) > 1:
                raise NotLocal(f"{item} matches several values files")
            if entry.get("hooks") and not all(map(os.path.isfile, files)):
                raise NotLocal(f"its values file {files[0]} is not there, but a hook may write it")
            values += map(_plain, existing(files, may_be_missing))
        else:
            values += inline(item)
    flags = [
        f"{flag}={_escaped(dig(item, 'name'))}={given}"
        for key, flag in (("set", "--set"), ("setString", "--set-string"))
        for item in dig_list(entry, key)
        if (given := _value_of(item))
    ]
    keys = keys + other_keys(entry, _RELEASE_KEYS)
    keys += [
        x for x in ("jsonPatches", "strategicMergePatches") if may_change_findings(entry.get(x))
    ]
    unseen = ["what its templates fill in"] * bool(
        re.search("__(directive|Release_)", repr([values, flags]))
    )
    variant = namespace and f"in {namespace}"
    lacks = listed(unseen, keys)
    return Release(about, directory, name, namespace, values, flags, lacks, variant=variant)


def _value_of(item: object) -> str:
    """Empty if helmfile passes nothing."""
    if (value := dig(item, "value")) not in (None, ""):
        return _escaped(value)
    if dig(item, "file"):
        return UNKNOWN
    items = dig_list(item, "values")
    return "{" + ",".join(map(_escaped, items)) + "}" if items else ""


def _escaped(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    return re.sub(r"[{},]", r"\\\g<0>", text).replace("\0", "")


def _plain(path: str) -> str:
    """Raises NotLocal for a values file that is a template."""
    if path.endswith(".gotmpl") and "{{" in (text := read_file(path, named=False).source.text):
        raise NotLocal(f"{_needs(text)}, for {path}")
    return path
