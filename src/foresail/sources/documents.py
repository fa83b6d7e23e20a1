"""YAML and JSON documents."""

from pathlib import Path
from typing import Any

import yaml

from foresail.model.errors import InputError


def read_documents(path: Path) -> list[Any]:
    """Every document in the file, empty ones left out."""
    try:
        return [document for document in yaml.load_all(path.read_bytes(), yaml.CSafeLoader) if document]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML or JSON: {' '.join(str(error).split())}") from None
