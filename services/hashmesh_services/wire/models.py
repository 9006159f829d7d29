"""Model files, which may be larger than a message."""

from collections.abc import Iterator

from hashmesh_core.arrays import spans
from hashmesh_proto.v1 import vertex_pb2

_PIECE_BYTES = 1 << 20


def model_to_pieces(
    data: bytes, of: vertex_pb2.ModelRequest, lineage: str = ""
) -> Iterator[vertex_pb2.ModelPiece]:
    yield vertex_pb2.ModelPiece(of=of, lineage=lineage)
    for span in spans(len(data), _PIECE_BYTES):
        yield vertex_pb2.ModelPiece(data=data[span])
