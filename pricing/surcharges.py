"""What it costs to keep inference in one region. The registry lists global prices only."""

import re
from decimal import Decimal

from wastewatch.pricing.names import clean_name, is_bedrock_id

_TENTH_MORE = Decimal("1.1")
_CLAUDE_BEFORE_4_5 = r"claude-(?:[23]|v1|instant|4-(?:opus|sonnet)|(?:opus|sonnet)-4(?:-[01])?(?:-\d{8})?$)"
_SURCHARGES = [
    (biller, re.compile(models), factor)
    for biller, models, factor in [
        ("anthropic", "claude", _TENTH_MORE),
        ("azure", "claude", _TENTH_MORE),
        ("google", rf"(?!{_CLAUDE_BEFORE_4_5})claude", _TENTH_MORE),
        ("openai", r"gpt-(?:5\.[4-9]|[6-9])", _TENTH_MORE),
        ("mistral", "", _TENTH_MORE),
        ("together", "", Decimal("1.25")),
    ]
]


def regional_factor(biller: str, model: str) -> Decimal:
    """What token prices are multiplied by when a call names a region. A Bedrock id has its region's price already."""
    name = clean_name(model)
    factors = (factor for own, models, factor in _SURCHARGES if own == biller and models.match(name))
    return Decimal(1) if is_bedrock_id(model) else next(factors, Decimal(1))
