"""`/openapi.json`, made from the table of operations."""

from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec

from earmark._server import events
from earmark._wire.batches import MAX_BODY_BYTES, Answers, Batch
from earmark._wire.problems import MEDIA_TYPE
from earmark._wire.routes import Route
from earmark._wire.table import ROUTES

_PROBLEM = {
    "type": "object",
    "description": "RFC 9457. `title` is the error's class; its attributes are further members.",
    "properties": {
        "type": {"type": "string"},
        "title": {"type": "string"},
        "status": {"type": "integer"},
        "detail": {"type": "string"},
        "field": {"type": ["string", "null"]},
    },
    "required": ["type", "title", "status", "detail"],
}
_REFUSALS = {
    "400": "Bad input. `field` names it.",
    "401": "The token is missing, unknown, expired or revoked.",
    "403": "The token does not allow this.",
    "404": "There is nothing of that name.",
    "409": "Refused, or it may have happened already. `title` tells which.",
    "413": f"The body is over {MAX_BODY_BYTES:,} bytes.",
    "429": "A rate limit has no turn free. See Retry-After.",
    "503": "Overloaded, or the store gave no answer. Nothing is permitted.",
}
_HEADERS = {
    "Idempotency-Key": "Makes a repeat of this request within a day safe.",
    "Earmark-Actor": "The name that an admin's token acts in, percent-encoded.",
    "Last-Event-ID": "The cursor to resume after.",
}


@cache
def document() -> bytes:
    answers = [Batch, Answers, *(route.answer for route in ROUTES.values())]
    (batch, batch_answers, *schemas), components = msgspec.json.schema_components(
        answers, ref_template="#/components/schemas/{name}"
    )
    paths = {
        f"/v1/{route.name}": {route.method.lower(): _operation(route, schema)}
        for route, schema in zip(ROUTES.values(), schemas, strict=True)
    }
    paths["/v1/batch"] = {
        "post": _described("batch", "Many calls in one request.", _json(batch_answers))
        | {"requestBody": {"required": True, "content": _json(batch)}}
    }
    stream = {"text/event-stream": {"schema": {"type": "string"}}}
    parameters = [*_in_query(events.ARGUMENTS.schema), _header("Last-Event-ID")]
    paths["/v1/events"] = {
        "get": _described("events", "The journal, live, after a cursor or the `last` few.", stream)
        | {"parameters": parameters}
    }
    problem = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return msgspec.json.encode(
        {
            "openapi": "3.1.0",
            "info": {"title": "earmark", "version": version("earmark")},
            "security": [{"token": []}],
            "paths": paths,
            "components": {
                "schemas": components | {"Problem": _PROBLEM},
                "responses": {
                    status: {"description": meaning, "content": problem}
                    for status, meaning in _REFUSALS.items()
                },
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        }
    )


def _operation(route: Route, answer: dict[str, Any]) -> dict[str, Any]:
    described = _described(route.name, route.summary, _json(answer))
    described["parameters"] = [_header("Earmark-Actor")]
    if route.method == "GET":
        described["parameters"] += _in_query(route.arguments.schema)
        return described
    if not route.is_query:
        described["parameters"].append(_header("Idempotency-Key"))
    return described | {"requestBody": {"required": True, "content": _json(route.arguments.schema)}}


def _described(name: str, summary: str, content: dict[str, Any]) -> dict[str, Any]:
    refusals = {status: {"$ref": f"#/components/responses/{status}"} for status in _REFUSALS}
    return {
        "operationId": name.replace("/", "_").replace("-", "_"),
        "summary": summary,
        "tags": [name.partition("/")[0] if "/" in name else "ledger"],
        "responses": {"200": {"description": "The answer.", "content": content}, **refusals},
    }


def _in_query(schema: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"name": name, "in": "query", "required": name in schema["required"], "schema": field}
        for name, field in schema["properties"].items()
    ]


def _header(name: str) -> dict[str, Any]:
    about = {"description": _HEADERS[name], "schema": {"type": "string", "minLength": 1}}
    return {"name": name, "in": "header", **about}


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}
