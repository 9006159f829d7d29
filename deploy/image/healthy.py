#!/opt/hashmesh/bin/python
"""`hashmesh-healthy HOST:PORT` succeeds if the plaintext gRPC health service there says SERVING."""

import sys

import grpc

# As bytes, since this runs every few seconds and importing protobuf would slow it.
_SERVING = b"\x08\x01"

if len(sys.argv) != 2:
    sys.exit(__doc__)
with grpc.insecure_channel(sys.argv[1], [("grpc.enable_http_proxy", 0)]) as channel:
    try:
        reply = channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=3)
    except grpc.RpcError as error:
        sys.exit(error.details())
sys.exit(0 if reply == _SERVING else "not serving")
