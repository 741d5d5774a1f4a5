import uuid

import pytest

from support import HERE, AsyncClient, Client


@pytest.fixture
def client():
    with Client(**HERE) as client:
        yield client


@pytest.fixture
async def aclient():
    async with AsyncClient(**HERE) as client:
        yield client


@pytest.fixture
def key():
    return f"test:{uuid.uuid4()}"
