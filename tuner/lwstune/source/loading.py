"""Finding out whether libclang can be used, without failing where it cannot."""


def load_failure() -> str | None:
    try:
        from clang.cindex import LibclangError

        from lwstune.source.libclang import library
    except ImportError as error:
        return f"libclang cannot be loaded ({error})"
    try:
        library()
    except (LibclangError, OSError, AttributeError) as error:  # AttributeError: a release that is too old
        return f"libclang cannot be loaded ({error})"
    return None
