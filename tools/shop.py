"""Example tools: react-agent ask --tools tools/ "How many lamps are in stock?" """

from typing import Literal

from langchain_core.tools import ToolException, tool
from pydantic import BaseModel, Field

STOCK = {"lamp": 14, "chair": 3, "desk": 0}


def stock_level(product: str) -> str:
    """How many of a product are in stock."""
    name = product.strip().lower().removesuffix("s")
    if name not in STOCK:
        raise ToolException(f"Unknown product. The products are: {', '.join(STOCK)}.")
    return f"{STOCK[name]} in stock"


class Parcel(BaseModel):
    kilograms: float = Field(gt=0, description="The parcel's weight")
    speed: Literal["standard", "express"] = "standard"


@tool(args_schema=Parcel)
def shipping_cost(kilograms: float, speed: str = "standard") -> str:
    """The cost of sending a parcel."""
    return f"${(4 + 1.5 * kilograms) * (2 if speed == 'express' else 1):.2f}"
