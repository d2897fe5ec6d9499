"""What the JSON records beside the weights have in common."""

import json
from contextlib import suppress
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from foresightil.bundle.layout import BundleFiles
from foresightil.errors import BundleError
from foresightil.files import require_format

FORMAT = 1


class Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Record(Part):
    format: int = Field(FORMAT, le=FORMAT)

    @classmethod
    def parse(cls, content: bytes, what: str) -> Self:
        try:
            return cls.model_validate_json(content)
        except ValidationError as error:
            with suppress(ValueError, KeyError, TypeError, RecursionError):
                require_format(json.loads(content)["format"], FORMAT, what, BundleError)
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise BundleError(
                f"{what} cannot be read ({place} {fault['msg']}). `foresightil run` rebuilds it."
            ) from None

    @classmethod
    def of(cls, bundle: BundleFiles, name: str) -> Self:
        return cls.parse(bundle.read(name), f"{name} of {bundle.title}")

    def encoded(self) -> bytes:
        return self.model_dump_json().encode()


class HubCommit(Part):
    repo: str = Field(pattern=r"^\w[\w.-]*/\w[\w.-]*$")
    commit: str = Field(pattern=r"^[0-9a-f]{40}$")
