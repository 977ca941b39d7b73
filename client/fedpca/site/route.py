"""The way to the coordinator: straight there, or through an HTTP proxy."""

import ipaddress
import os
import sys
from urllib.parse import SplitResult, urlsplit

from fedpca_common.errors import InputError
from fedpca_common.transport.wire import split_address


def _variable(name: str) -> str:
    """gRPC itself reads only the lower-case spelling."""
    return (os.environ.get(name) or os.environ.get(name.upper()) or "").strip()


def _is_exempt(host: str, port: int) -> bool:
    """Loopback, and whatever no_proxy lists: *, a domain, HOST:PORT, an address or a network."""
    for entry in ("localhost", "127.0.0.0/8", "::1", *_variable("no_proxy").lower().split(",")):
        entry = entry.strip()
        if entry.count(":") == 1 or "]" in entry:
            entry = entry.removesuffix(f":{port}").strip("[]")
        try:
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False):
                return True
        except ValueError:
            if entry == "*" or (entry and f".{host}".endswith("." + entry.lstrip("*."))):
                return True
    return False


def _system_proxy(host: str) -> str:
    """The manual proxy of Windows' settings. A setup script (PAC) is not run."""
    if sys.platform == "win32":
        from urllib import request

        if not request.proxy_bypass_registry(host):  # type: ignore[attr-defined]
            proxies = request.getproxies_registry()  # type: ignore[attr-defined]
            return str(proxies.get("https") or proxies.get("http", ""))
    return ""


def proxy_for(address: str) -> SplitResult | None:
    """The proxy's URL may hold a password, so show only `hostname` and `port`."""
    host, port = split_address(address)
    if _is_exempt(host.lower(), port):
        return None
    if not (value := _variable("https_proxy") or _variable("http_proxy") or _system_proxy(host)):
        return None
    try:
        proxy = urlsplit(value if "://" in value else f"http://{value}")
        if proxy.scheme == "http" and proxy.hostname:
            netloc = proxy.netloc if proxy.port else f"{proxy.netloc.rstrip(':')}:80"
            return SplitResult("http", netloc, "", "", "")
    except ValueError:
        pass
    raise InputError(
        "The proxy in https_proxy, http_proxy or the system's settings is not of the form http://HOST:PORT.",
        f"Correct it, or add {host} to no_proxy.",
    )
