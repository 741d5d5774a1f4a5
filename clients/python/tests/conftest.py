import uuid
from contextlib import nullcontext

import pytest

from dlock.testing import StandIn
from support import HERE, AsyncClient, Client


@pytest.fixture
def client():
    with Client(**HERE) as client:
        yield client


@pytest.fixture
async def aclient():
    async with AsyncClient(**HERE) as client:
        yield client


@pytest.fixture(params=[nullcontext, StandIn], ids=["server", "stand_in"])
def server_or_stand_in(request):
    with request.param() as stand_in:
        yield stand_in


@pytest.fixture
def key():
    return f"test:{uuid.uuid4()}"
