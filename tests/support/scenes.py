"""Many small sets of objects, checked in one run of the real linter."""

import copy
import json

import yaml

from .lint import lint


def other(api_version, kind, name="web", annotations=None, **spec):
    metadata = {"name": name, "annotations": annotations or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def text(*objects):
    """With no anchors, whatever the objects share."""
    return "---\n".join(yaml.safe_dump(json.loads(json.dumps(item))) for item in objects)


def variables(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def findings_by_scene(scenes, *arguments):
    """Each scene gets a namespace of its own, for which HERE stands in its objects."""
    namespaces = {title: f"scene-{number}" for number, title in enumerate(scenes)}
    documents = []
    for title, objects in scenes.items():
        for item in copy.deepcopy(objects):
            item["metadata"].setdefault("namespace", "HERE")
            documents.append(json.dumps(item).replace("HERE", namespaces[title]))
    run = lint("--format", "json", *arguments, "-", stdin="\n---\n".join(documents))
    assert run.status in (0, 1), run.err
    found = run.json["findings"]
    return {
        title: [finding for finding in found if finding["namespace"] == namespace]
        for title, namespace in namespaces.items()
    }
