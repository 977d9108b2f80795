"""Connecting to a Dask scheduler by its address. Dask is optional, so it is imported only when it is used."""

from typing import Any

from fastmc.errors import InputError

SECONDS_TO_CONNECT = 10


def connect(address: str) -> Any:
    """A new Dask `Client`, which the caller must close."""
    from distributed import Client

    # The address is checked first, because a Client that fails on it can hang when it is garbage-collected.
    _check_address(address)
    try:
        return Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Check the address, and that dask scheduler runs."
        ) from error


def _check_address(address: str) -> None:
    from distributed import comm

    try:
        scheme = comm.parse_address(address)[0]
        comm.registry.get_backend(scheme)
        if scheme in ("tcp", "tls"):
            comm.get_address_host_port(address)
    except ValueError as error:
        raise InputError(f"{address} is no scheduler's address ({error}). Write it as tcp://HOST:PORT.") from error
    if scheme == "tls":
        _check_certificates(address)


def _check_certificates(address: str) -> None:
    import dask
    from distributed import Security

    if dask.config.get("distributed.client.security-loader", None):  # the Client gets them from that function
        return
    advice = (
        "Name their files in DASK_DISTRIBUTED__COMM__TLS__CA_FILE, DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT and "
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY, or pass a Client that has security=."
    )
    try:
        context = Security().get_connection_args("client")["ssl_context"]
    except OSError as error:
        raise InputError(f"{address} needs TLS certificates, and Dask's cannot be read ({error}). {advice}") from error
    if context is None:
        raise InputError(f"{address} needs TLS certificates, and Dask's configuration has none. {advice}")
