"""The official MCP Python SDK, version 1.28, as a command for `postern lab`.

    micromamba create -y -p ./mcp-env -c conda-forge mcp=1.28 cryptography
    postern lab --all -- ./mcp-env/bin/python python_sdk.py

Every check is the SDK's own. This file adds storage in memory and a "browser". An
error ends the SDK's session, so like a long-lived host it connects once more if a
session that had opened breaks.
"""

import json
import logging
import os
import sys
from datetime import timedelta
from typing import TypedDict
from urllib.parse import parse_qsl, urlsplit

import anyio
import httpx
from mcp import ClientSession
from mcp.client.auth import OAuthClientProvider
from mcp.client.auth.extensions.client_credentials import (
    ClientCredentialsOAuthProvider,
    PrivateKeyJWTOAuthProvider,
    SignedJWTParameters,
)
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientInformationFull, OAuthClientMetadata, OAuthToken
from pydantic import AnyUrl

REDIRECT_URIS = [AnyUrl("http://127.0.0.1/callback")]
READ_TIMEOUT = timedelta(seconds=20)


class Context(TypedDict, total=False):
    """The members of POSTERN_LAB_CONTEXT that matter here."""

    client_id: str
    client_secret: str
    client_metadata_url: str
    grant_type: str
    private_key_pem: str
    signing_algorithm: str


class Storage:
    def __init__(self) -> None:
        self.tokens: OAuthToken | None = None
        self.client: OAuthClientInformationFull | None = None

    async def get_tokens(self) -> OAuthToken | None:
        return self.tokens

    async def set_tokens(self, tokens: OAuthToken) -> None:
        self.tokens = tokens

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return self.client

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        self.client = client_info


class Browser:
    """The lab consents by itself, so one request stands in for the browser."""

    def __init__(self) -> None:
        self.parameters: dict[str, str] = {}

    async def open(self, url: str) -> None:
        async with httpx.AsyncClient() as http:
            page = await http.get(url)
        if "location" not in page.headers:
            raise RuntimeError(f"the login was refused: {page.text}")
        self.parameters = dict(parse_qsl(urlsplit(page.headers["location"]).query))

    async def callback(self) -> tuple[str, str | None]:
        """The SDK takes the code and the state alone, so errors are reported here."""
        if "code" not in self.parameters:
            raise RuntimeError(f"the login failed: {self.parameters.get('error')}")
        return self.parameters["code"], self.parameters.get("state")


def machine_provider(url: str, context: Context) -> OAuthClientProvider:
    client_id = context["client_id"]
    if "client_secret" in context:
        secret = context["client_secret"]
        return ClientCredentialsOAuthProvider(url, Storage(), client_id, secret)
    signer = SignedJWTParameters(
        issuer=client_id,
        subject=client_id,
        signing_key=context["private_key_pem"],
        signing_algorithm=context["signing_algorithm"],
    )
    assertions = signer.create_assertion_provider()
    return PrivateKeyJWTOAuthProvider(url, Storage(), client_id, assertions)


def user_provider(url: str, context: Context) -> OAuthClientProvider:
    storage, browser = Storage(), Browser()
    if "client_secret" in context:
        storage.client = OAuthClientInformationFull(
            client_id=context["client_id"],
            client_secret=context["client_secret"],
            redirect_uris=REDIRECT_URIS,
            token_endpoint_auth_method="client_secret_basic",
        )
    return OAuthClientProvider(
        url,
        OAuthClientMetadata(client_name="Python SDK", redirect_uris=REDIRECT_URIS),
        storage,
        redirect_handler=browser.open,
        callback_handler=browser.callback,
        client_metadata_url=context.get("client_metadata_url"),
    )


async def use_server(url: str, auth: OAuthClientProvider, opened: anyio.Event) -> None:
    async with (
        httpx.AsyncClient(auth=auth, timeout=READ_TIMEOUT.seconds) as http,
        streamable_http_client(url, http_client=http) as (reader, writer, _),
        ClientSession(reader, writer, READ_TIMEOUT) as session,
    ):
        await session.initialize()
        opened.set()
        await session.list_tools()
        await session.call_tool("whoami")
        await session.call_tool("whoami")


def report(error: BaseException) -> None:
    if isinstance(error, BaseExceptionGroup):
        for part in error.exceptions:
            report(part)
    else:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)


async def main(url: str, context: Context) -> int:
    is_machine = context.get("grant_type") == "client_credentials"
    auth = machine_provider(url, context) if is_machine else user_provider(url, context)
    for _ in range(2):
        opened = anyio.Event()
        try:
            await use_server(url, auth, opened)
            return 0
        except Exception as error:
            report(error)
        if not opened.is_set():
            break
    return 1


if __name__ == "__main__":
    logging.disable()
    given: Context = json.loads(os.environ.get("POSTERN_LAB_CONTEXT", "{}"))
    sys.exit(anyio.run(main, sys.argv[-1], given))
