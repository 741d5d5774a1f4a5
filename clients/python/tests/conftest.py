import os
import uuid

import pytest
import redis
import redis.asyncio


@pytest.fixture
def port():
    return int(os.environ["DLOCK_TEST_PORT"])


@pytest.fixture
def client(port):
    with redis.Redis("127.0.0.1", port) as client:
        yield client


@pytest.fixture
async def aclient(port):
    async with redis.asyncio.Redis(host="127.0.0.1", port=port) as client:
        yield client


@pytest.fixture
def key():
    return f"test:{uuid.uuid4()}"
