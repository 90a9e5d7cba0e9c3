import pytest
import torch


@pytest.fixture(autouse=True)
def fresh_compiler():
    """Each test compiles anew, from one seed."""
    torch.manual_seed(0)
    yield
    torch.compiler.reset()
