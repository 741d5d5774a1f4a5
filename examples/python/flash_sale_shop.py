"""The selling side of the flash sale, which never touches the database."""

import time
import zlib

import redis

# Permits are reservations, not stock: they expire. There are never more of them than items left,
# because the limit is read and used in one script. The buyer is the owner, so that asking again
# finds the same reservation.
RESERVE = """
local left, buyers, permits = KEYS[1], KEYS[2], KEYS[3]
local buyer, lease = ARGV[1], ARGV[2]
if redis.call('SISMEMBER', buyers, buyer) == 1 then return 'bought' end
local limit = redis.call('GET', left)
if limit == '0' then return 'sold out' end
return redis.call('DLOCK.ACQUIRE', permits, buyer, lease, 'SHARED', 'LIMIT', limit, 'IDEMPOTENT')
"""

# CHECK ends the script with NOTHELD, before any write, if the reservation has run out. The release
# uses pcall because the lease may end during the script, and the sale stands by then.
CHECK_OUT = """
local left, buyers, permits, orders = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local buyer, token = ARGV[1], ARGV[2]
if redis.call('SISMEMBER', buyers, buyer) == 1 then return end
redis.call('DLOCK.CHECK', permits, buyer, 'TOKEN', token)
redis.call('DECR', left)
redis.call('SADD', buyers, buyer)
redis.call('XADD', orders, '*', 'buyer', buyer)
redis.pcall('DLOCK.RELEASE', permits, buyer, 'TOKEN', token)
"""


class Shop:
    """One server's share of the stock."""

    def __init__(self, url: str, name: str) -> None:
        self.client = redis.Redis.from_url(url, decode_responses=True)
        self.keys = [f"{{{name}}}:{part}" for part in ("left", "buyers", "permits", "orders")]
        self.left, _, _, self.orders = self.keys

    def reserve(self, buyer: str, lease_ms: int = 1000) -> int | str | None:
        """A token, "bought", "sold out", or None while all that is left is reserved."""
        reply: int | str | None = self.client.register_script(RESERVE)(self.keys, [buyer, lease_ms])
        return reply

    def check_out(self, buyer: str, token: int) -> None:
        self.client.register_script(CHECK_OUT)(self.keys, [buyer, token])

    def sell(self, buyer: str) -> bool:
        """Whether the buyer has an item from this shop. Either answer is final."""
        while True:
            try:
                match self.reserve(buyer):
                    case int(token):
                        self.check_out(buyer, token)
                        return True
                    case str(answer):
                        return answer == "bought"
            except redis.ResponseError as error:
                if not str(error).startswith(("NOTHELD", "GRACE")):
                    raise
            time.sleep(0.05)


def buy(shops: list[Shop], buyer: str) -> bool:
    """A buyer always visits the shops in the same order, and passes only those that are sold out
    for good. So a repeated request stops at the shop that sold to the first, and buys nothing."""
    first = zlib.crc32(buyer.encode()) % len(shops)
    return any(shop.sell(buyer) for shop in shops[first:] + shops[:first])
