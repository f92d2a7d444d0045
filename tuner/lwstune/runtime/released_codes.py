"""The code hashes of the built-in kernels. Reading and hashing the sources would double the time of a first lookup."""

# Newest first. After an edit, put the new hash in front if the first one was released, and else in its place.
CODES = {
    "pixelwise_mul": ("43447190a609775eb15ae74695b90200", "54753887f23d0ada099b8104feb1d0cc"),
    "gemm_reshape_lhs": ("e20f9a9c2c946b13f622edc1f5ef1043", "809f094f0ede5549e9a6e7ab62b5b5c8"),
    "winograd_output_transform": ("586b30be398f1de36e684e1848617d3f", "4d03094cfac28b3536b504a6556fba20"),
}


def with_earlier(kernel: str, code: str) -> tuple[str, ...]:
    """A code and, if it is a built-in's of this release, those of earlier releases. Any legal size is right for all."""
    codes = CODES.get(kernel, ())
    return codes if codes[:1] == (code,) else (code,)
