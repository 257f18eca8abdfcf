"""A validated connection document, parsed into typed fields."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from portal.base import jsontext
from portal.base.caching import cached_by_text
from portal.base.jsontext import JsonObject
from portal.logic.approvals.approvers import Approvers
from portal.logic.approvals.argument_rules.decision import Decision
from portal.logic.approvals.argument_rules.rule import ALLOW, Rule, parse_rules
from portal.logic.approvals.contents.destinations import entry_key
from portal.logic.connections.tool_patterns import INACTIVE, active_rules
from portal.logic.connections.url_keys import without_keys
from portal.logic.name_matching import ToolList
from portal.logic.network import DEFAULT_PORTS

# Authentication modes in which each user has their own credential, and those that use the host's.
USER_MODES = ("bearer", "user_oauth")
HOST_MODES = ("host_secret", "client_credentials")
REQUEST_KEYS = ("headers", "secretHeaderReferences", "forwardIdentity", "clientCertificate")


class ConnectionSpec:
    """Read-only, because `spec_of` shares it between threads.

    `document` and `endpoint` hold any key in the URL. Show only `masked_document`.
    """

    def __init__(self, document: JsonObject) -> None:
        def names(key: str) -> frozenset[str]:
            return frozenset(document.get(key, ()))

        def granted(key: str) -> ToolList:
            return ToolList(names(key) - names(INACTIVE))

        self.document = document
        self.slug: str = document["id"]
        self.name: str = document["displayName"]
        self.endpoint: str = document["endpoint"]
        self.server = _server_of(self.endpoint)
        self.mode: str = document["auth"]["mode"]
        oauth_settings = {key: value for key, value in document.items() if key.startswith("oauth")}
        #: A hash of the endpoint and authentication settings. A credential is valid for only one.
        self.identity = jsontext.digest([self.endpoint, document["auth"], oauth_settings])
        #: A hash of the other settings that decide what the server lets a call do. When it changes,
        #: tools and approvals become invalid, but credentials stay.
        self.request_settings = jsontext.digest([document.get(key) or None for key in REQUEST_KEYS])

        self.allowed_tools = granted("allowedTools")
        self.denied_tools = ToolList(names("deniedTools"))
        self.exempt_tools = granted("toolsWithoutApproval")
        self.harmless_tools = granted("harmlessTools")
        self.approval: str = document.get("approval", "always")
        self.approver_roles = names("approverRoles")
        self.decision_without_rules = Decision(approvers=Approvers.of([self.approver_roles]))
        self.rules = parse_rules(active_rules(document))
        #: The tools that an `allow` rule lists.
        self.rule_allowed = ToolList(
            name for rule in self.rules if rule.then == ALLOW for name in rule.tools
        )
        self.known_destinations = frozenset(map(entry_key, names("knownDestinations")))
        self.evidence_days = int(document["evidenceDays"]) if "evidenceDays" in document else None

        self.required_roles = names("requiredRoles")
        self.allowed_users = names("allowedUsers")
        self.audiences = names("audiences")
        self.include_in_all: bool = document.get("includeInAll", False)

        self.headers: dict[str, str] = document.get("headers", {})
        self.session_per_conversation: bool = document.get("session") == "conversation"
        #: Whether the server may ask the user questions during a call.
        self.elicitation: bool = document.get("elicitation", False)
        self.forwards_identity: bool = document.get("forwardIdentity", False)
        #: The reference of the secret that holds it.
        self.client_certificate: str | None = document.get("clientCertificate")
        #: By header name, the reference of the secret that holds its value.
        self.header_references: dict[str, str] = document.get("secretHeaderReferences", {})

    @property
    def masked_document(self) -> JsonObject:
        return self.document | {"endpoint": without_keys(self.endpoint)}

    def exposes(self, remote_name: str) -> bool:
        return self.allowed_tools.covers(remote_name) and not self.denied_tools.covers(remote_name)

    def exempts_from_approval(self, remote_name: str) -> bool:
        """Whether calls to this tool are configured to run without approval."""
        return self.approval == "never" or self.exempt_tools.covers(remote_name)

    def may_skip_approval(self, remote_name: str) -> bool:
        """Whether the tool is exempt, or a rule allows some of its calls.

        Either holds only for a definition that an administrator has accepted.
        """
        return self.exempts_from_approval(remote_name) or self.rule_allowed.covers(remote_name)

    def rules_for(self, remote_name: str, tenant_rules: Sequence[Rule] = ()) -> list[Rule]:
        return [rule for rule in (*self.rules, *tenant_rules) if rule.tools.covers(remote_name)]

    def with_rules(self, rules: list[JsonObject], **fields: object) -> "ConnectionSpec":
        """An unsaved change. The new values must be valid."""
        return spec_of(jsontext.dumps(self.document | {"rules": rules, **fields}))

    @property
    def all_approver_roles(self) -> frozenset[str]:
        return self.approver_roles.union(*(rule.approver_roles for rule in self.rules))

    def is_harmless(self, remote_name: str) -> bool:
        """Whether the portal itself may acknowledge a lost answer from this tool."""
        return self.harmless_tools.covers(remote_name)

    @property
    def allows_standing_approvals(self) -> bool:
        return self.approval != "every_time" and not self.approver_roles

    @property
    def governs(self) -> bool:
        """Whether, if shared, it restricts something that a personal connection would escape."""
        people = self.required_roles or self.allowed_users or self.audiences
        tools = self.denied_tools or not self.allowed_tools.covers("*")
        rules = any(rule.then != ALLOW for rule in self.rules)
        oversight = self.evidence_days or not self.allows_standing_approvals
        return bool(people or tools or rules or oversight) and not self.document.get(
            "allowPersonal"
        )


def _server_of(endpoint: str) -> str:
    """The normalized host and port, by which per-server limits are counted."""
    url = urlsplit(endpoint)
    host = (url.hostname or "").rstrip(".")
    host = f"[{host}]" if ":" in host else host
    return host if url.port in (None, DEFAULT_PORTS[url.scheme]) else f"{host}:{url.port}"


@cached_by_text
def spec_of(stored: str) -> ConnectionSpec:
    """Parse the JSON of a document that `document.normalize` returned."""
    return ConnectionSpec(jsontext.loads(stored))
