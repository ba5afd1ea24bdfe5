"""The AdmissionReview envelope, in and out."""

import base64
from collections.abc import Sequence
from typing import NamedTuple

import orjson

from k8s_grace_engine.base.fields import Object, dig, dig_text

API_VERSION = "admission.k8s.io/v1"
# The API server keeps warnings whole up to this total, and drops any that holds a newline.
_WARNING_CHARACTERS = 4096
_ROOM_FOR_THE_COUNT = 50
_LINE_CHARACTERS = 512


class MalformedReview(ValueError):
    """There is no uid to answer to; the message says why."""


class Review(NamedTuple):
    uid: str
    operation: str
    namespace: str
    kind: str
    subresource: str
    object: Object
    old_object: Object | None = None
    dry_run: bool = False


def parse_review(body: bytes | bytearray) -> Review:
    try:
        envelope = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise MalformedReview(f"the body is not JSON: {error}") from None
    if dig(envelope, "kind") != "AdmissionReview":
        raise MalformedReview("kind must be AdmissionReview")
    if envelope.get("apiVersion") != API_VERSION:
        raise MalformedReview(f"apiVersion must be {API_VERSION}")
    request = envelope.get("request")
    if not isinstance(request, dict):
        raise MalformedReview("request is missing, or is not an object")
    if not (uid := dig_text(request, "uid")):
        raise MalformedReview("request.uid is missing, or is not text")
    subject, old = request.get("object"), request.get("oldObject")
    return Review(
        uid,
        dig_text(request, "operation"),
        dig_text(request, "namespace") or dig_text(subject, "metadata", "namespace"),
        dig_text(request, "kind", "kind") or dig_text(subject, "kind"),
        dig_text(request, "subResource"),
        subject if isinstance(subject, dict) else {},
        old if isinstance(old, dict) else None,
        request.get("dryRun") is True,
    )


def allowing(uid: str, patch: Sequence[Object] = (), warnings: Sequence[str] = ()) -> bytes:
    response: Object = {"uid": uid, "allowed": True}
    if patch:
        response["patchType"] = "JSONPatch"
        response["patch"] = base64.b64encode(orjson.dumps(patch)).decode()
    return _reply(response, warnings)


def denying(uid: str, message: str, warnings: Sequence[str] = ()) -> bytes:
    status = {"code": 403, "reason": "Forbidden", "message": message}
    return _reply({"uid": uid, "allowed": False, "status": status}, warnings)


def one_line(text: str) -> str:
    """Fit for a terminal, whatever the names and commands quoted in it."""
    return "".join(char if char.isprintable() else " " for char in text[:_LINE_CHARACTERS])


def _reply(response: Object, warnings: Sequence[str]) -> bytes:
    if warnings:
        response["warnings"] = _fitted(warnings)
    return orjson.dumps(
        {"apiVersion": API_VERSION, "kind": "AdmissionReview", "response": response}
    )


def _fitted(warnings: Sequence[str]) -> list[str]:
    fitted: list[str] = []
    room = _WARNING_CHARACTERS - _ROOM_FOR_THE_COUNT
    for line in map(one_line, warnings):
        if (room := room - len(line)) < 0:
            return [*fitted, f"k8s-grace has {len(warnings) - len(fitted)} more warnings"]
        fitted.append(line)
    return fitted
