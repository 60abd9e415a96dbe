"""The only code that speaks Redis. Each atomic step is one file in `lua/`."""

from threadwire.storage.storage import Storage, TenantStorage

__all__ = ["Storage", "TenantStorage"]
