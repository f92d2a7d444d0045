"""How Arm Compute Library (ACL) names launches and GPUs."""

import re

# In the order that ACL tries them. It looks for each as a substring, so a G725 is a g72.
_G_TARGETS = (
    *("g720", "g620", "g77", "g57", "g68", "g78ae", "g78", "g710", "g610", "g510", "g310", "g715", "g615"),
    *("g71", "g72", "g51big", "g51lit", "g51", "g52lit", "g52", "g76", "g31"),
)
_T_TARGETS = ("t600", "t700", "t800")
# ACL 24.11 writes `fifthgen`, and later versions `5th Gen`.
TARGETS = ("midgard", "bifrost", "valhall", "fifthgen", "5th Gen", *_T_TARGETS, *sorted(_G_TARGETS))

# Our own kernels' entry points.
BUILT_IN_KERNELS = ("pixelwise_mul", "gemm_reshape_lhs", "winograd_output_transform")

_RESHAPE = "gemm_reshape_lhs_matrix_"
_BUILT_IN_ID = rf"pixelwise_mul_(int|float|quantized|complex)_|{_RESHAPE}|winograd_output_transform_\dx\d_"
_KEY = r"(.+)_(midgard|bifrost|valhall|fifthgen|5th Gen|[tg]\d+[a-z]*)_MP(\d{1,9})"


def acl_target(model: str) -> str:
    """The GPU target that ACL 24.11 derives from a device's name."""
    _, is_mali, version = model.partition("Mali-")
    if not is_mali:
        return "midgard"
    if version.startswith("G") or "X" in version:
        return next((target for target in _G_TARGETS if target.upper() in version), "valhall")
    if version.startswith("T"):
        return next((target for target in _T_TARGETS if target.upper() in version), "midgard")
    return "bifrost"


def split_acl_key(key: str) -> tuple[str, str | None, int | None]:
    """The config_id, the target and the compute units. Keys from before 2019 have only the first."""
    match = re.fullmatch(_KEY, key)
    return (spell_config_id(match[1]), match[2], int(match[3])) if match else (spell_config_id(key), None, None)


def names_a_built_in(config_id: str) -> bool:
    return re.match(_BUILT_IN_ID, config_id) is not None


def spell_config_id(config_id: str) -> str:
    """ACL's spelling. Release 0.1 ended a reshape's config_id in `_1_0` where ACL has `_true_false`."""
    return _respell(config_id, {"0": "false", "1": "true"})


def old_spelling(config_id: str) -> str:
    return _respell(config_id, {"false": "0", "true": "1"})


def _respell(config_id: str, words: dict[str, str]) -> str:
    if not config_id.startswith(_RESHAPE):
        return config_id
    start, *flags = config_id.rsplit("_", 2)
    return "_".join([start, *(words[flag] for flag in flags)]) if set(flags) <= set(words) else config_id
