"""Each private part of a library that autoctx relies on, so that an upgrade which drops one fails here.

OpenAI's `_custom_headers` has its test in test_providers.py, where a header must not reach another vendor.
"""

import inspect
from queue import Queue

import pytest

from autoctx.orchestration import server


def test_prefect_keeps_its_senders_and_their_queues_where_unsent_history_is_dropped():
    from prefect.events.clients import NullEventsClient
    from prefect.events.worker import EventsWorker
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: "http://unused.invalid/api"}):  # or Prefect starts a server
        worker = EventsWorker.instance(NullEventsClient)
    try:
        assert worker in EventsWorker._instances.values()
        assert isinstance(worker._queue, Queue)
    finally:
        worker.drain()


@pytest.mark.long
def test_prefects_server_reads_the_private_variables_that_it_is_given():
    from prefect.server.api.server import create_app

    private = [name for name in server.SETTINGS | server.EPHEMERAL if name.startswith("PREFECT__")]
    assert private
    assert not [name for name in private if f'getenv("{name}")' not in inspect.getsource(create_app)]


@pytest.mark.slow
def test_torch_has_what_the_kernel_worker_watches_and_waits_with():
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    assert callable(TorchDispatchMode.__torch_dispatch__)
    assert "_C._cuda_synchronize()" in inspect.getsource(torch.cuda.synchronize)
