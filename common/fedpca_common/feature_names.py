"""How the features of tables are recognised across sites."""

import unicodedata


def feature_key(name: str) -> str:
    """Names match whatever their case, outer spaces or Unicode composition."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def positional_names(count: int) -> list[str]:
    """Names for the columns of a file that has none. They count from 0, as pandas does."""
    return [str(index) for index in range(count)]
