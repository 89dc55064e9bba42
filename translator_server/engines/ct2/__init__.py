"""The CTranslate2 engine, and the writer of the files that it opens."""


def compute_types(device: str) -> set[str]:
    """CTranslate2 raises for a type that the device lacks, so it is asked first."""
    import ctranslate2

    kind, _, index = device.partition(":")
    return {"default", "auto", *ctranslate2.get_supported_compute_types(kind, int(index or 0))}
