"""Turning one HTTP exchange with a provider into an event. Each API has one reader in `apis/`."""

from wastewatch.sources.providers.exchange import Exchange, is_fetch, is_known, read_exchange

__all__ = ["Exchange", "is_fetch", "is_known", "read_exchange"]
