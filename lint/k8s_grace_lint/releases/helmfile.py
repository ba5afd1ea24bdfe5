"""A helmfile, read here: helmfile itself would run whatever programs the file names."""

import os
import re
from collections.abc import Iterator

from k8s_grace_engine.base.fields import dig, dig_list, dig_text

from ..inputs.discovery import is_helmfile
from ..model.objects import Unchecked
from ..model.outline import indexes_along
from ..model.source import Source
from ..parsing.manifests import documents_in, first_value, read_file
from ..parsing.values import Document
from .release import (
    Inline,
    NotLocal,
    Release,
    assignment,
    bears_on_findings,
    existing,
    inline,
    is_chart,
    matching,
    within,
)

# The directives that can be filled in with no template engine. The second is often quoted in one.
_ENVIRONMENT = r"\{\{-? *\.Environment\.Name *-?\}\}"
_RELEASE = r"(?:\{\{ *`)?\{\{ *\.Release\.(Name|Namespace) *\}\}(?:` *\}\})?"
_OUT_OF_SIGHT = ("secrets", "valuesTemplate", "setTemplate", "postRenderer")


def helmfile(path: str) -> Iterator[Release | Unchecked]:
    """Each release, in each environment if the file refers to that."""
    text = re.sub(r"(?m)^[ \t]*#.*", "", read_file(path, named=False).source.text)
    text = re.sub(_RELEASE, r"__Release_\1__", text)
    environments = ["default"]
    if re.search(_ENVIRONMENT, text):
        heading = re.search(r"(?m)^environments:.*(\n[ \t].*|\n\r?(?=\n))*", text)
        declared = (
            dig(first_value(re.sub(r"\{\{.*?\}\}", "", heading[0])), "environments")
            if heading
            else None
        )
        environments = list(declared) if isinstance(declared, dict) and declared else environments
    for environment in environments:
        yield from _releases(Source(path, environment.join(re.split(_ENVIRONMENT, text))))


def _releases(source: Source) -> Iterator[Release | Unchecked]:
    whole = Unchecked(source.name, 1, "helmfile", "", "")
    # A directive within a line may be no obstacle: that is for the release that has it to say.
    text = re.sub(r"(?m)(?<=\S)([ \t]*)\{\{.*\}\}", _as_word, source.text)
    parts, source = list(documents_in(text)), Source(source.name, text)
    documents = [part for part in parts if isinstance(part, Document)]
    if "{{" in text or len(documents) < len(parts):
        yield whole._replace(reason=_needs(text) if "{{" in text else "it is not YAML")
        return
    for document in documents:
        for number, entry in enumerate(dig_list(document.value, "releases")):
            index = document.offset + indexes_along(document.outline, ("releases", number))[-1]
            about = Unchecked(
                source.name, source.line_of(index), "release", dig_text(entry, "name"), ""
            )
            try:
                if isinstance(entry, dict) and entry.get("installed") is not False:
                    yield _release(about, _inherited(entry, documents))
            except NotLocal as why:
                yield about._replace(reason=str(why))
        if others := list(_out_of_reach(source.name, document.value)):
            yield whole._replace(reason=f"its releases in {', '.join(others)} are not read")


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


def _inherited(entry: dict[str, object], documents: list[Document]) -> dict[str, object]:
    """With its templates' keys under its own, and their values before its own."""
    merged: dict[str, object] = {}
    values = []
    for parent in dig_list(entry, "inherit"):
        found = (dig(x.value, "templates", dig_text(parent, "template")) for x in documents)
        if (
            not isinstance(template := next(filter(None, found), None), dict)
            or "inherit" in template
        ):
            raise NotLocal("it needs helmfile's templates")
        kept = {key: x for key, x in template.items() if key not in dig_list(parent, "except")}
        merged |= kept
        values += dig_list(kept, "values")
    return merged | entry | {"values": [*values, *dig_list(entry, "values")]}


def _release(about: Unchecked, entry: dict[str, object]) -> Release:
    name, namespace, top = dig_text(entry, "name"), dig_text(entry, "namespace"), _top(about.file)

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
    values: list[str | Inline] = []
    for item in dig_list(entry, "values"):
        if isinstance(item, str):
            values += map(_plain, existing(matching(located(item), top), may_be_missing))
        else:
            values += inline(item)
    flags = [
        assignment(dig_text(item, "name"), _value_of(item), as_text=key == "setString")
        for key in ("set", "setString")
        for item in dig_list(entry, key)
    ]
    unseen = [f"its {key}" for key in _OUT_OF_SIGHT if entry.get(key)]
    if bears_on_findings([entry.get(f"{kind}Patches") for kind in ("json", "strategicMerge")]):
        unseen.append("its patches")
    if "__directive__" in repr([values, flags]):
        unseen.append("what its templates fill in")
    return Release(about, directory, name, namespace, values, flags, " and ".join(unseen))


def _value_of(item: object) -> object:
    if items := dig_list(item, "values"):
        return "{" + ",".join(map(str, items)) + "}"
    return "${file}" if dig(item, "file") else dig(item, "value")


def _plain(path: str) -> str:
    """Raises NotLocal for a values file that is a template."""
    if path.endswith(".gotmpl") and "{{" in (text := read_file(path, named=False).source.text):
        raise NotLocal(f"{_needs(text)}, for {path}")
    return path
