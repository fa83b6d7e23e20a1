"""What every group of settings is built from."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from foresail.model.units import parse_duration, parse_quantity, parse_share

Duration = Annotated[float, BeforeValidator(parse_duration, json_schema_input_type=str | float)]
Share = Annotated[float, BeforeValidator(parse_share, json_schema_input_type=str | float)]
Quantity = Annotated[float, BeforeValidator(parse_quantity, json_schema_input_type=str | float)]
Risk = Annotated[Share, Field(gt=0, le=0.5)]


class Section(BaseModel):
    """Frozen, validated settings. A field's docstring is its description in the JSON Schema."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )
