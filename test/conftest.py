import pytest
import torch
from torch._dynamo import guards

# For a log, Dynamo times the guards of each frame after sweeping the processor's caches.
guards.profile_guard_manager = lambda *_: 0.0


@pytest.fixture(autouse=True)
def fresh_compiler():
    """Each test compiles anew, from one seed."""
    torch.manual_seed(0)
    yield
    torch.compiler.reset()
