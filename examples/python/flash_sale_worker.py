"""The database side of the flash sale: writes each order of a stream once, at its own pace."""

import sqlite3
from collections.abc import Callable
from typing import Any

from flash_sale_shop import Shop

GROUP = "database"
SCHEMA = "CREATE TABLE orders (stream TEXT, id TEXT, buyer TEXT, PRIMARY KEY (stream, id))"


def drain(shop: Shop, db: sqlite3.Connection, after_commit: Callable[[], None]) -> None:
    # "0" reads what a dead worker took and never acknowledged; ">" reads new orders.
    for start in ("0", ">"):
        while batch := _read(shop, start):
            # The primary key makes a second delivery harmless.
            with db:
                rows = [(shop.orders, order_id, fields["buyer"]) for order_id, fields in batch]
                db.executemany("INSERT OR IGNORE INTO orders VALUES (?, ?, ?)", rows)
            after_commit()
            shop.client.xack(shop.orders, GROUP, *(order_id for order_id, _ in batch))


def _read(shop: Shop, start: str) -> list[tuple[str, dict[str, str]]]:
    streams: Any = shop.client.xreadgroup(GROUP, "worker", {shop.orders: start}, count=10)
    return [order for _, orders in streams for order in orders]
