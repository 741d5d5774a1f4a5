"""Keys that a decorator takes from the arguments of a call."""

from types import SimpleNamespace

import pytest

import dlock
from dlock import key_format, lock


def test_a_format_takes_arguments_by_position_by_name_and_by_default(client, key):
    @lock(client, key_format("{{bank}}{account.id}", "{{bank}}{account.id}:{part:02}"))
    def holds(expected, account, part=1):
        return client.exists("{bank}" + key, f"{{bank}}{key}:{expected}")

    account = SimpleNamespace(id=key)
    assert holds("01", account) == holds("02", account, 2) == 2
    assert holds("03", part=3, account=account) == 2


def test_a_function_gets_the_arguments_under_its_own_names(client, key):
    class Shop:
        @lock(client, lambda _, a, b: [f"{key}{a}", f"{key}{b}"])
        def swap(self, first, second=2):
            return client.exists(f"{key}{first}", f"{key}{second}")

    assert Shop().swap(first=1) == Shop().swap(3, 4) == 2


def test_braces_in_a_plain_key_are_a_hash_tag(client, key):
    @lock(client, "{bank}" + key)
    def holds(bank):
        return client.exists("{bank}" + key)

    assert holds("other")


async def test_each_call_of_a_coroutine_has_its_own_key(client, aclient, key):
    @dlock.asyncio.lock(aclient, key_format(key + "{depth}"))
    async def descend(depth):
        return await descend(depth - 1) if depth else client.exists(key + "0", key + "1")

    assert await descend(1) == 2


def test_misuse_is_refused_before_the_body(client):
    for text in ("{bank}{name}", "{}", "{0}"):
        with pytest.raises(ValueError, match="names no parameter"):
            lock(client, key_format(text))(lambda name: None)
    with pytest.raises(TypeError, match="decorator"), lock(client, key_format("{name}")):
        pass
    with pytest.raises(TypeError):
        lock(client, lambda _: None)(lambda _: pytest.fail("It ran unlocked."))(1)
