"""A server made with the official Python SDK. With "http", it serves the socket that it inherits as descriptor 3."""

import base64
import os
import socket
import sys
from typing import Any, Literal

import uvicorn
from mcp.server.mcpserver import Image, MCPServer
from pydantic import BaseModel

server = MCPServer("sample", instructions="Measure twice.")


class Tree(BaseModel):
    kind: Literal["tree"]
    children: list["Tree"] = []


@server.tool()
def shapes(anything: Any, either: int | str, pair: tuple[str, int], tree: Tree | None = None) -> str:
    return f"{anything['key']} {either} {pair[0]} {pair[1]} {len(tree.children) if tree else 0}"


@server.tool()
def picture(png: str) -> Image:
    return Image(data=base64.b64decode(png), format="png")


@server.tool()
def crash() -> None:
    os._exit(1)


print("Listening.", flush=True)
if sys.argv[1] == "http":
    uvicorn.Server(uvicorn.Config(server.streamable_http_app())).run([socket.socket(fileno=3)])
else:
    print("A stray line with no end... ", end="", flush=True)
    server.run()
