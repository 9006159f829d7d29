"""Supervised distributed hashing.

After "Supervised Distributed Hashing for Large-Scale Multimedia Retrieval" by Zhai, Liu, Ji, Zhao,
Satoh and Gao. Rows come first in every shape here, so the matrices are the paper's transposed.

    Y  (rows, labels)        0/1 labels                  `indicator`
    B  (rows, bits)          ±1 training codes           `codes`
    W  (bits, labels)        classifier on the codes     `classifier`
    φ  (rows, anchors + 1)   kernel features             `features`
    C  (anchors + 1, bits)   the hash is sgn(φC)         `projection`
    G = φᵀφ, H = φᵀB                                     `gram`, `target`

The objective is the paper's (4): |Y - BW|² + λ|W|² + β|B - φC|².

SciPy's parts and the kernels load on first use, since a coordinator only hashes queries.
"""
