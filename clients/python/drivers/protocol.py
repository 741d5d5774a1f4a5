"""What the two drivers share: the settings, the requests and the answers."""

import importlib
import os
import sys

import dlock

KINDS = {
    dlock.LockGrace: "grace",
    dlock.LockDeadlock: "deadlock",
    dlock.LockBusy: "busy",
    dlock.LockLost: "lost",
    dlock.LockUnavailable: "unavailable",
    dlock.NoModule: "nomodule",
    dlock.LockDenied: "denied",
    dlock.LockRefused: "refused",
    ValueError: "invalid",
}
NUMBERS = {
    "lease": "lease_ms",
    "limit": "limit",
    "weight": "weight",
    "minhold": "min_hold_ms",
    "maxhold": "max_hold_ms",
}
LIBRARY = os.environ.get("DLOCK_TEST_LIBRARY", "redis")
HOST = "127.0.0.1"


def pairs(words):
    return dict(word.split("=", 1) for word in words)


SETTINGS = pairs(sys.argv[1:])


def connect(submodule=""):
    """Makes the client with the library, or with its `.asyncio`."""
    library = importlib.import_module(LIBRARY + submodule)
    options = {}
    if "user" in SETTINGS:
        options["username"] = SETTINGS["user"]
    if "password" in SETTINGS:
        options["password"] = SETTINGS["password"]
    if "db" in SETTINGS:
        options["db"] = int(SETTINGS["db"])
    if "cacert" in SETTINGS:
        options |= {"ssl": True, "ssl_ca_certs": SETTINGS["cacert"]}
    if "sentinels" in SETTINGS:
        sentinels = [(HOST, int(port)) for port in SETTINGS["sentinels"].split(",")]
        return library.Sentinel(sentinels).master_for("locks", **options)
    if "cluster" in SETTINGS:
        nodes = [library.cluster.ClusterNode(HOST, int(p)) for p in SETTINGS["cluster"].split(",")]
        return getattr(library, f"{LIBRARY.title()}Cluster")(startup_nodes=nodes, **options)
    return getattr(library, LIBRARY.title())(host=HOST, port=int(SETTINGS["port"]), **options)


def parse(line):
    name, verb, *words = line.split()
    return name, verb, pairs(words)


def numbers(request):
    options = {NUMBERS[name]: int(value) for name, value in request.items() if name in NUMBERS}
    if "timeout" in SETTINGS:
        options["timeout_ms"] = int(SETTINGS["timeout"])
    return options


def guard(package, client, request, **more):
    """The context manager for a request, from `dlock` or `dlock.asyncio`."""
    keys, options = request["keys"].split(","), numbers(request)
    if "token" in request:
        owner, token = request["owner"], int(request["token"])
        return package.resume(client, keys, owner, token, **options, **more)
    if "wait" in request:
        options["wait_ms"] = None if request["wait"] == "forever" else int(request["wait"])
    options["label"] = request.get("label")
    options["shared"] = "shared" in request
    options["foreign_is_busy"] = SETTINGS.get("foreign") == "busy"
    return package.lock(client, keys, **options, **more)


def status_words(status):
    holders = [
        f"{'revoked' if each.revoked else 'holder'},{each.token},{each.label}"
        for each in status.holders
    ]
    return "status", *holders, *(f"waiter,{each.label}" for each in status.waiters)


def leader_words(leader):
    return ("leader", leader.token, leader.value) if leader else ("nobody",)


def say(*words):
    # One write, so that the lines of several threads do not mix.
    os.write(1, (" ".join(map(str, words)) + "\n").encode())


def report(name, error):
    kind = next((kind for cls, kind in KINDS.items() if isinstance(error, cls)), "unexpected")
    say(name, "error", kind, f"{type(error).__name__}: {error}")
