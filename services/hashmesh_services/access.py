"""Who may make which call. Every call of both servers passes here, and what is not listed is refused."""

from hashmesh_core.errors import DeniedError
from hashmesh_services.tls import Identity

_ADMINS = ("admin",)
_WRITERS = ("writer", *_ADMINS)
_READERS = ("reader", *_WRITERS)
_USER_CALLS = {
    **dict.fromkeys(("Search", "SearchStream", "Get", "GetPreviews", "Count"), _READERS),
    **dict.fromkeys(("Status", "ListCollections", "GetProgress"), _READERS),
    **dict.fromkeys(("Upsert", "Update", "Delete"), _WRITERS),
    **dict.fromkeys(("Train", "Rollback", "ExportModel", "ImportModel", "DropCollection", "Backup"), _ADMINS),
}
_INTERNAL_SERVICES = {
    "VertexService": ("coordinator",),
    "RelayService": ("coordinator",),
    "PeerService": ("vertex",),
}


def authorise(caller: Identity, service: str, method: str, request: object, private_site: str | None) -> None:
    """`private_site` is the site of a private vertex, and None at any other server."""
    roles = _INTERNAL_SERVICES.get(service) or _USER_CALLS.get(method, ())
    if caller.role not in roles:
        raise DeniedError(
            f"{method} needs the role {' or '.join(roles)}, and the certificate of {caller.name}"
            f" has {caller.role or 'none'}"
        )
    if service == "PeerService" and (sender := getattr(request, "sender", None)) != caller.name:
        raise DeniedError(f"the certificate of vertex {caller.name} cannot speak as {str(sender)[:64]!r}")
    if (
        service == "SiteService"
        and private_site is not None
        and not (caller.site and caller.site == private_site)
    ):
        raise DeniedError(
            f"this vertex is private to site {private_site}, and the certificate of {caller.name}"
            f" names {f'site {caller.site}' if caller.site else 'no site'}"
        )
