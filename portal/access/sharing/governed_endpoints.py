"""The endpoints that shared connections govern, and the personal connections that this stops."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from portal.base.database import tuples
from portal.logic.connections.endpoints import Endpoint, endpoint_of, governed_endpoint
from portal.logic.connections.spec import ConnectionSpec, spec_of
from portal.models.connections import Connection
from portal.models.people import Tenant, User

GOVERNED = "governed_endpoint"
#: Connection ids and their endpoints, by origin.
_Index = dict[object, list[tuple[str, Endpoint]]]


def governed_by(spec: ConnectionSpec) -> Endpoint | None:
    """What a shared connection governs, if anything. It does so while it is suspended, too."""
    return governed_endpoint(spec.endpoint) if spec.governs else None


def _index(specs: Iterable[tuple[str, ConnectionSpec]]) -> _Index:
    index: _Index = defaultdict(list)
    for key, spec in specs:
        if endpoint := governed_by(spec):
            index[endpoint.origin].append((key, endpoint))
    return dict(index)


def _search(index: _Index, url: str) -> list[str]:
    if not index:
        return []
    endpoint = endpoint_of(url)
    return [key for key, governed in index.get(endpoint.origin, ()) if governed.contains(endpoint)]


@lru_cache(maxsize=1024)
def _tenant_index(tenant_id: str, version: str) -> _Index:
    """`version` comes with the tenant's row, so a call needs no query for this check."""
    shared = Connection.shared_in(tenant_id, Connection.id, Connection.document)
    return _index((key, spec_of(document)) for key, document in tuples(shared))


def governing_ids(tenant: Tenant, url: str) -> list[str]:
    """The ids of the shared connections that keep personal ones from this URL."""
    return _search(_tenant_index(tenant.id, tenant.governed_version), url)


def stopped_personal(
    tenant_id: str, specs: Iterable[ConnectionSpec]
) -> dict[str, list[tuple[str, ConnectionSpec]]]:
    """By a shared connection's slug, each personal one that it stops, with its owner's address."""
    if not (index := _index((spec.slug, spec) for spec in specs)):
        return {}
    personal = Connection.select(Connection, User).join(User).where(Connection.tenant == tenant_id)
    stopped = defaultdict(list)
    for connection in personal.order_by(User.email, Connection.slug):
        assert connection.owner is not None
        for slug in _search(index, connection.spec.endpoint):
            stopped[slug].append((connection.owner.email, connection.spec))
    return dict(stopped)
