"""The `[sweep]` table."""

from typing import Any

Sweep = dict[str, Any]
