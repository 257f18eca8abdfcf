"""Conversations and calls as the API returns them, and their schemas."""

from portal.access.error_view import ERROR, error_view
from portal.base.ids import rfc3339
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.approvals.argument_rules.rule import ALLOW, ASK, DENY
from portal.logic.approvals.contents.concerns import KINDS
from portal.logic.calls.progress import progress_reports
from portal.logic.calls.states import HARMLESS, Status
from portal.logic.json_schemas import (
    BOOLEAN,
    INTEGER,
    OBJECT,
    STRING,
    TIME,
    choice,
    list_of,
    nullable,
    reply,
)
from portal.models.calls import Call, Conversation

CONVERSATION = reply(
    "Conversation",
    id=STRING,
    title=STRING,
    selection=list_of(STRING),
    localTools=list_of(OBJECT),
    status=choice(["active", "waiting_approval", "uncertain"]),
    lastSeq=INTEGER,
    createdAt=TIME,
    updatedAt=TIME,
)
ALLOWED_BY = reply(
    kind=choice(["owner", "second_person", "standing_approval", "host_rule"]),
    email=nullable(STRING),
    standingApprovalId=nullable(STRING),
)
QUESTION = reply(
    "Question", id=STRING, mode=choice(["form", "url"]), message=STRING, expiresAt=TIME
)
# A form has the first, and a link the second.
QUESTION["properties"] = QUESTION["properties"] | {"requestedSchema": OBJECT, "url": STRING}
RULE = reply(number=nullable(INTEGER), then=choice([ALLOW, ASK, DENY]), reason=STRING)
RULE["properties"] = RULE["properties"] | {"tenantWide": BOOLEAN, "confirm": BOOLEAN}  # if true
# A second person does not get the `callId`.
SOURCE = reply(callId=STRING, tool=STRING) | {"required": ["tool"]}
CONCERN = reply(
    "Concern", kind=choice(KINDS), argument=STRING, value=STRING, source=nullable(SOURCE)
)
CALL = reply(
    "Call",
    id=STRING,
    conversationId=STRING,
    connection=STRING,
    tool=STRING,
    remoteName=STRING,
    status=choice(Status),
    arguments=OBJECT,
    proposedArguments=OBJECT,
    approvalUrl=STRING,
    expiresAt=nullable(TIME),
    pauseReason=nullable(STRING),
    requestedBy=STRING,
    approverRoles=list_of(STRING),
    rule=nullable(RULE),
    concerns=list_of(CONCERN),
    allowedBy=nullable(ALLOWED_BY),
    progress=nullable(OBJECT),
    questions=list_of(QUESTION),
    result=nullable(reply(content=list_of(OBJECT), structuredContent={}, isError=BOOLEAN)),
    error=nullable(ERROR),
    warnings=list_of(STRING),
    approvalNote=nullable(STRING),
    evidenceDays=nullable(INTEGER),
    reason=nullable(STRING),
    note=nullable(STRING),
    finding=nullable(choice(["happened", "did_not_happen", "unknown"])),
    harmless=BOOLEAN,
    createdAt=TIME,
    updatedAt=TIME,
)


def conversation_view(conversation: Conversation) -> JsonObject:
    return {
        "id": conversation.id,
        "title": conversation.title,
        "selection": conversation.selection,
        "localTools": conversation.local_tools,
        "status": conversation.status,
        "lastSeq": conversation.last_seq,
        "createdAt": rfc3339(conversation.created_at),
        "updatedAt": rfc3339(conversation.updated_at),
    }


def call_url(call_id: str) -> str:
    return f"{settings().base_url}/calls/{call_id}"


def call_view(call: Call) -> JsonObject:
    proposed, edited = call.proposed_arguments, call.edited_arguments
    expires = call.status == Status.PENDING_APPROVAL and not call.pause_reason
    return {
        "id": call.id,
        "conversationId": call.conversation_id,
        "connection": call.connection_slug,
        "tool": call.tool_alias,
        "remoteName": call.remote_name,
        "status": call.status,
        "arguments": proposed if edited is None else edited,
        "proposedArguments": proposed,
        "approvalUrl": call_url(call.id),
        "expiresAt": rfc3339(call.approval_expires_at) if expires else None,
        "pauseReason": call.held_because,
        "requestedBy": call.requested_by,
        "approverRoles": sorted(call.approvers.roles),
        "rule": call.rule,
        "concerns": call.concerns,
        "allowedBy": allowed_by_view(call),
        "progress": progress_reports(call.progress)[-1] if call.progress else None,
        "questions": [_question(each) for each in call.questions],
        "result": _result(call.result) if call.result_size else None,
        "error": error_view(call.error_code, call.error_message),
        "warnings": call.warnings,
        "approvalNote": call.approval_note,
        "evidenceDays": call.evidence_days,
        "reason": call.reason,
        "note": call.note,
        "finding": None if call.finding == HARMLESS else call.finding,
        "harmless": call.finding == HARMLESS,
        "createdAt": rfc3339(call.created_at),
        "updatedAt": rfc3339(call.updated_at),
    }


def _question(stored: JsonObject) -> JsonObject:
    shown = {name: value for name, value in stored.items() if name != "key"}
    return shown | {"expiresAt": rfc3339(stored["expiresAt"])}


def allowed_by_view(call: Call) -> JsonObject | None:
    if call.allowed_by is None:
        return None
    standing = call.allowed_by_id if call.allowed_by == "standing_approval" else None
    return {"kind": call.allowed_by, "email": call.decided_by, "standingApprovalId": standing}


def _result(result: JsonObject) -> JsonObject:
    for block in result["content"]:
        if block["type"] in ("image", "audio"):
            block["url"] = f"{settings().base_url}/media/{block.pop('mediaId')}"
    return result
