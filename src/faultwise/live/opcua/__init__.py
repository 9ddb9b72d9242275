"""Samples from an OPC UA server, which is only browsed, read and subscribed to."""

from faultwise.live.opcua.nodes import read_nodes
from faultwise.live.opcua.security import Server
from faultwise.live.opcua.serving import serve_opcua

__all__ = ["Server", "read_nodes", "serve_opcua"]
