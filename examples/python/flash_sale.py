"""A flash sale: 60 items split over the servers, and 100 buyers who each ask three times."""

import argparse
import multiprocessing
import signal
import sqlite3
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from flash_sale_shop import Shop, buy
from flash_sale_worker import GROUP, SCHEMA, drain

STOCK = 60
BUYERS = 100


def open_shops(urls: list[str], sale: str) -> list[Shop]:
    return [Shop(url, f"{sale}:{index}") for index, url in enumerate(urls)]


def work(urls: list[str], sale: str, path: str, doomed: bool) -> None:
    """A doomed worker dies at the worst moment: after a commit, before its acknowledgement."""
    with closing(sqlite3.connect(path)) as db:
        for shop in open_shops(urls, sale):
            drain(shop, db, lambda: signal.raise_signal(signal.SIGKILL) if doomed else None)


def run_sale(urls: list[str], path: str) -> None:
    sale = f"sale:{uuid.uuid4()}"
    shops = open_shops(urls, sale)
    for index, shop in enumerate(shops):
        shop.client.set(shop.left, len(range(index, STOCK, len(shops))))
        shop.client.xgroup_create(shop.orders, GROUP, mkstream=True)
        # This reservation is never paid for. Its item goes back on sale when the lease ends.
        shop.reserve("window-shopper")

    requests = [f"buyer-{number}" for number in range(BUYERS) for _ in range(3)]
    with ThreadPoolExecutor(12) as threads:
        answers = list(threads.map(lambda buyer: buy(shops, buyer), requests))
    winners = {buyer for buyer, won in zip(requests, answers, strict=True) if won}
    print(f"{len(requests)} requests for {STOCK} items: {len(winners)} buyers got one")

    with closing(sqlite3.connect(path)) as db:
        db.execute(SCHEMA)
        for doomed in (True, False):
            worker = multiprocessing.Process(target=work, args=(urls, sale, path, doomed))
            worker.start()
            worker.join()
            ending = "was killed" if worker.exitcode else "finished"
            buyers = [buyer for (buyer,) in db.execute("SELECT buyer FROM orders")]
            print(f"a worker {ending}: {len(buyers)} orders from {len(set(buyers))} buyers")
    for shop in shops:
        shop.client.delete(*shop.keys)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("urls", nargs="+", metavar="url", help="one for each server")
    with tempfile.TemporaryDirectory() as folder:
        run_sale(parser.parse_args().urls, f"{folder}/orders.db")
